"""An audit for a terminal, and as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from inspect_proctor.audits.result import Audit, Check, listed
from inspect_proctor.terminal.columns import show_facts
from inspect_proctor.terminal.escape import counted, printable

_STYLES = {"fail": "bold red", "warn": "yellow", "skip": "cyan", "pass": "green"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def show(audit: Audit, console: Console) -> None:
    console.print(Text(printable(verdict(audit)), style="bold"), soft_wrap=not console.is_terminal)
    rows = []
    for first, *rest in _groups(audit.checks):
        ids = [each.sample for each in (first, *rest) if each.sample is not None]
        lines = Text(printable(first.evidence, 500))
        if len(ids) == audit.samples > 1:
            lines.append(f" All {len(ids):,} samples.", "dim")
        elif rest and first.status == "pass":
            lines.append(f" {counted(len(ids), 'sample')}.", "dim")
        elif ids and audit.samples > 1:
            lines.append(f" In {printable(listed(ids), 200)}.", "dim")
        if first.accepted:
            lines.append(f"\nAccepted: {printable(first.accepted, 300)}", "dim")
        elif first.fix:
            lines.append(f"\nFix: {printable(first.fix, 800)}", "dim")
        name = f"  {first.check}" + (f"\n        {first.signal}" if first.signal else "")
        rows.append((Text.assemble((first.status, _STYLES[first.status]), name), [lines]))
    console.print()
    show_facts(rows, console)


def verdict(audit: Audit) -> str:
    def names(status: str) -> list[str]:
        return list(dict.fromkeys(each.check for each in audit.checks if each.status == status))

    where = f"{audit.task}, on {counted(audit.samples, 'sample')},"
    result = f"fails {listed(names('fail'), 6)}" if not audit.passed else "fails no check"
    warnings = sum(x.status == "warn" and not x.accepted for x, *_ in _groups(audit.checks))
    result += f", with {counted(warnings, 'warning')}" if warnings else ""
    unsure = f" Not fully checked: {listed(names('skip'), 6)}." if names("skip") else ""
    return f"{where} {result}.{unsure}"


def junit(audit: Audit, failing: Iterable[Check]) -> str:
    """`failing` are the checks that count as failures."""
    failures = set(failing)
    suite = ElementTree.Element("testsuite", name=_xml(f"proctor audit {audit.task}"))
    counts: Counter[str] = Counter()
    for each in audit.checks:
        name = " ".join(str(x) for x in (each.check, each.signal, each.sample) if x is not None)
        case = ElementTree.SubElement(
            suite, "testcase", classname=_xml(audit.task), name=_xml(name)
        )
        tag = (
            "failure" if each in failures else "skipped" if each.status == "skip" else "system-out"
        )
        counts[tag] += 1
        detail = ElementTree.SubElement(case, tag)
        if tag != "system-out":
            detail.set("message", _xml(each.evidence))
        more = (
            f"\nAccepted: {each.accepted}"
            if each.accepted
            else f"\nFix: {each.fix}"
            if each.fix
            else ""
        )
        detail.text = _xml(f"{each.status}: {each.evidence}{more}")
    totals = {
        "tests": counts.total(),
        "failures": counts["failure"],
        "skipped": counts["skipped"],
        "errors": 0,
    }
    suite.attrib.update({key: str(value) for key, value in totals.items()})
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return f"{data.decode()}\n"


def _groups(checks: Iterable[Check]) -> list[list[Check]]:
    """Samples that tell the same story go together."""
    groups = defaultdict(list)
    for each in checks:
        alone = each.evidence if each.sample is None else None
        groups[each.check, each.status, each.signal, alone].append(each)
    order = list(dict.fromkeys(key[0] for key in groups))
    return [
        groups[key]
        for key in sorted(groups, key=lambda x: (order.index(x[0]), list(_STYLES).index(x[1])))
    ]


def _xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
