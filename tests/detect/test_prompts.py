from hypothesis import given, settings
from hypothesis import strategies as st

from inspect_proctor.detect.lexicon import plain_words, stems_in
from inspect_proctor.detect.prompts import Prompts

TEXTS = st.text("aBs -\n\u2019\u0130\u03a3\ud800", min_size=1, max_size=8)


@settings(max_examples=25)
@given(st.lists(st.tuples(TEXTS, st.sampled_from([1, 1, 4000]), st.booleans()), max_size=8))
def test_each_form_is_that_of_the_whole_text_whenever_it_is_asked_for(additions):
    prompts = Prompts()
    for text, times, asked in [*additions, ("Last.", 1, True)]:
        prompts.add(text * times)
        if asked:
            assert prompts.lower == prompts.text.lower()
            assert prompts.words == f" {plain_words(prompts.text)} "
            assert prompts.stems == stems_in(prompts.text)


def test_a_long_conversation_keeps_its_task_and_its_latest_prompt():
    prompts = Prompts()
    for number in range(20_000):
        prompts.add(f"prompt {number}")
    assert prompts.text.startswith("prompt 0\n") and prompts.text.endswith("prompt 19999")
    assert len(prompts.text) < 60_000
