"""These functions put bytes into a zip file, a tar file or a PDF."""

import io
import tarfile
import zipfile


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", data)
    return buffer.getvalue()


def tarred(data):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        entry = tarfile.TarInfo("a")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def as_pdf(text):
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = PdfWriter()
    page = writer.add_blank_page(600, 600)
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page.update(entries(Resources=entries(Font=entries(F=font))))
    stream = DecodedStreamObject()
    stream.set_data(b"BT /F 9 Tf (%b) Tj ET" % text)
    page.replace_contents(stream.flate_encode())
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()
