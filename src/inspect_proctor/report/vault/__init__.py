"""Shows what the vault's commands did, and the scores on a vault's splits.

Start with `split_scores.py` for a run's report, and with `change_summaries.py` or `views.py` for
the output of `proctor vault`. `seed_proof.py` does the work of `reveal` and `verify`.
"""
