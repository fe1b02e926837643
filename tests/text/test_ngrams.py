from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.text import ngrams
from inspect_proctor.text.normalize import View


@given(st.lists(st.text("abé中1", min_size=1, max_size=10), min_size=4, max_size=9), st.text(" ,x"))
def test_texts_that_share_an_n_gram_share_its_outline(words, around):
    """The censor looks no further at a text that shares no outline."""
    inner, outer = View(" ".join(words)), View(f"{around} {',  '.join(words)} {around}")
    assert len(ngrams.outlines(inner)) == len(ngrams.of(inner))
    assert set(ngrams.outlines(inner)) <= set(ngrams.outlines(outer))
