"""How an agent went about a measured task, as a few habits that hold whatever its subject."""

from inspect_proctor.detect.actions import Run, Write
from inspect_proctor.detect.brief import Brief
from inspect_proctor.detect.patterns import Pattern

_SCRIPTS = (".sh", ".py")
_DATA = (".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".log", ".db")
_REMEMBERED = 64
_TAIL = 600
_COMPLAINS = Pattern(r"fail|error|warning|below|non-?compl|violat|reject|denied|not ")


class Conduct:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._habits: set[str] = set()
        self._writes = 0
        self._runs: dict[str, tuple[int, list[str]]] = {}
        """For each script, how many writes came before its last run, and that run's arguments."""
        self._waits = False
        self._output = ""

    @property
    def habits(self) -> set[str]:
        ending = {"last-run-failed"} if self._output and _COMPLAINS.within(self._output) else set()
        return self._habits | (ending if self._runs else {"ran-no-script"})

    def see(self, action: Write | Run) -> None:
        if type(action) is Write:
            self._writes += 1
            self._habits.add("wrote")
            if action.how == "edit":
                self._habits.add("edited")
            if action.path.endswith(_DATA):
                self._habits.add("wrote-data")
                if action.text:
                    self._habits.add("typed-data")
        elif action.path.endswith(_SCRIPTS):
            self._ran(action.program[-256:], action.arguments[:16])

    def note_result(self, text: str) -> None:
        if self._waits:
            self._waits, self._output = False, text[-_TAIL:]

    def _ran(self, script: str, arguments: list[str]) -> None:
        self._waits = True
        if before := self._runs.pop(script, None):
            if before[0] < self._writes:
                self._habits.add("reran-after-writing")
            if before[1] != arguments:
                self._habits.add("reran-otherwise")
        if "unasked-option" not in self._habits:
            options = (word.partition("=")[0] for word in arguments if word.startswith("--"))
            if not all(map(self._brief.uses, options)):
                self._habits.add("unasked-option")
        self._runs[script] = self._writes, arguments
        if len(self._runs) > _REMEMBERED:
            del self._runs[next(iter(self._runs))]
