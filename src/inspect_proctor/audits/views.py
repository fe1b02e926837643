"""Shows an audit's result in a terminal, and writes it as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from inspect_proctor.audits.result import Audit, Check, listed
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.labelled_rows import show_labelled_rows
from inspect_proctor.terminal.plurals import counted

_STYLES = {"fail": "bold red", "warn": "yellow", "skip": "cyan", "pass": "green"}
"""Maps each status to its style. The rows of one check are shown in this order."""
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def show(audit: Audit, console: Console) -> None:
    """Prints the verdict, and then one entry for each group of like rows."""
    console.print(Text(printable(verdict(audit)), style="bold"), soft_wrap=not console.is_terminal)
    entries = [
        (_label(group[0]), [_details(group, audit.samples)]) for group in _groups(audit.checks)
    ]
    console.print()
    show_labelled_rows(entries, console)


def verdict(audit: Audit) -> str:
    """Returns the line that sums up an audit."""
    text = f"{audit.task}, on {counted(audit.samples, 'sample')}, "
    if audit.passed:
        text += "fails no check"
    else:
        text += f"fails {listed(_checks_with_status(audit, 'fail'), 6)}"
    first_rows = [group[0] for group in _groups(audit.checks)]
    warnings = [row for row in first_rows if row.status == "warn" and not row.accepted]
    if warnings:
        text += f", with {counted(len(warnings), 'warning')}"
    text += "."
    skipped = _checks_with_status(audit, "skip")
    if skipped:
        text += f" Not fully checked: {listed(skipped, 6)}."
    return text


def junit(audit: Audit, failing: Iterable[Check]) -> str:
    """Returns JUnit XML with a test case for each row. Those in `failing` count as failures."""
    failures = set(failing)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_for_xml(f"proctor audit {audit.task}"))
    counts: Counter[str] = Counter()
    for row in audit.checks:
        if row in failures:
            tag = "failure"
        elif row.status == "skip":
            tag = "skipped"
        else:
            tag = "system-out"
        counts[tag] += 1
        suite.append(_test_case(audit.task, row, tag))
    suite.set("tests", str(counts.total()))
    suite.set("failures", str(counts["failure"]))
    suite.set("skipped", str(counts["skipped"]))
    suite.set("errors", "0")
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return f"{data.decode()}\n"


def _label(row: Check) -> Text:
    label = Text.assemble((row.status, _STYLES[row.status]), f"  {row.check}")
    if row.signal:
        label.append(f"\n        {row.signal}")
    return label


def _details(group: Sequence[Check], samples_audited: int) -> Text:
    """Returns the first row's evidence, the samples that share it, and the fix."""
    first = group[0]
    ids = [row.sample for row in group if row.sample is not None]
    text = Text(printable(first.evidence, 500))
    if samples_audited > 1 and len(ids) == samples_audited:
        text.append(f" All {len(ids):,} samples.", "dim")
    elif len(group) > 1 and first.status == "pass":
        text.append(f" {counted(len(ids), 'sample')}.", "dim")
    elif samples_audited > 1 and ids:
        text.append(f" In {printable(listed(ids), 200)}.", "dim")
    if first.accepted:
        text.append(f"\nAccepted: {printable(first.accepted, 300)}", "dim")
    elif first.fix:
        text.append(f"\nFix: {printable(first.fix, 800)}", "dim")
    return text


def _checks_with_status(audit: Audit, status: str) -> list[str]:
    return [row.check for row in audit.checks if row.status == status]


def _groups(rows: Iterable[Check]) -> list[list[Check]]:
    """Groups the rows of samples that have the same check, status and signal."""
    groups = defaultdict(list)
    for row in rows:
        # Rows about the whole task stay apart, unless they say the same.
        task_evidence = row.evidence if row.sample is None else None
        groups[row.check, row.status, row.signal, task_evidence].append(row)
    check_order = list(dict.fromkeys(group[0].check for group in groups.values()))

    def position(group: list[Check]) -> tuple[int, int]:
        return check_order.index(group[0].check), list(_STYLES).index(group[0].status)

    return sorted(groups.values(), key=position)


def _test_case(task: str, row: Check, tag: str) -> ElementTree.Element:
    name = " ".join(str(word) for word in (row.check, row.signal, row.sample) if word is not None)
    case = ElementTree.Element("testcase", classname=_for_xml(task), name=_for_xml(name))
    detail = ElementTree.SubElement(case, tag)
    if tag != "system-out":
        detail.set("message", _for_xml(row.evidence))
    text = f"{row.status}: {row.evidence}"
    if row.accepted:
        text += f"\nAccepted: {row.accepted}"
    elif row.fix:
        text += f"\nFix: {row.fix}"
    detail.text = _for_xml(text)
    return case


def _for_xml(text: str) -> str:
    """Replaces the characters that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)
