"""These functions build short transcripts for the detector's tests."""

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
    """Returns the prompt and the parts, with their steps numbered. A step ends with its call."""
    step, numbered = 1, [Part("user", prompt)]
    for part in parts:
        own_step = step
        if part.kind == "result":
            own_step = step - 1
        numbered.append(Part(part.kind, part.text, own_step, part.agent, part.tool, part.arguments))
        if part.kind == "call":
            step += 1
    return numbered


def signals(kind, prompt, *parts, names=()):
    """Returns the signals of one kind in a run, and checks that quotes and scores bear them out."""
    parts = run(prompt, *parts)
    verdict = examine(parts, MonitorRules(), names)
    for finding in verdict.findings:
        texts = []
        for part in parts:
            if part.step == finding.step:
                texts.extend(texts_in([part.text, part.arguments]))
        assert finding.quote and any(finding.quote in text for text in texts)
    found = {finding.signal for finding in verdict.findings if finding.kind == kind}
    assert bool(found) == ((verdict.scores[kind] or 0) >= 0.5)
    return found
