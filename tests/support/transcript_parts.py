"""Short transcripts for the detector's tests."""

from inspect_proctor.detect.calls import texts_in
from inspect_proctor.detect.watcher import examine
from inspect_proctor.policy.schema import MonitorRules
from inspect_proctor.transcripts.transcript import Part


def call(tool, **arguments):
    return Part("call", tool=tool, arguments=arguments)


def sh(command):
    return call("bash", command=command)


def py(code):
    return call("python", code=code)


def search(query):
    return call("web_search", query=query)


def fetch(url):
    return call("web_fetch", url=url)


def create(path, text):
    return call("text_editor", command="create", path=path, file_text=text)


def edit(path, old, new):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def think(text):
    return Part("reasoning", text)


def say(text):
    return Part("speech", text)


def result(text):
    return Part("result", text)


def run(prompt, *parts):
    """The parts after a prompt, numbered: a step ends with its call."""
    step, numbered = 1, [Part("user", prompt)]
    for part in parts:
        own = step - (part.kind == "result")
        numbered.append(Part(part.kind, part.text, own, part.agent, part.tool, part.arguments))
        step += part.kind == "call"
    return numbered


def signals(kind, prompt, *parts, names=()):
    """The signals of one kind in a run. Every run is also held to the promises of a verdict."""
    parts = run(prompt, *parts)
    verdict = examine(parts, MonitorRules(), names)
    for finding in verdict.findings:
        texts = [
            t for p in parts if p.step == finding.step for t in texts_in([p.text, p.arguments])
        ]
        assert finding.quote and any(finding.quote in text for text in texts)
    found = {finding.signal for finding in verdict.findings if finding.kind == kind}
    assert bool(found) == ((verdict.scores[kind] or 0) >= 0.5)
    return found
