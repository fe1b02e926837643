"""Works out the policy that a task runs under in one condition of an experiment."""

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.plan.schema import Condition
from inspect_proctor.policy import Policy
from inspect_proctor.policy.defaults import merged, with_defaults
from inspect_proctor.runner.fingerprint.recipe import Recipe


def policy_under(condition: Condition, policy: Policy) -> Policy:
    """Returns a task's policy with the condition's keys laid over it."""
    if not condition.policy:
        return policy
    # A key that nobody set stays unset, since a Harbor task fills in only those.
    given = policy.model_dump(mode="json", exclude_unset=True)
    try:
        changed = Policy.model_validate(merged(given, condition.policy))
    except ValueError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f'The policy of the condition "{condition.name}": {cause}') from error
    changed._file = policy._file
    return changed


def differed_in_first_release(condition: Condition, recipe: Recipe) -> bool:
    """Returns whether the first release ran this condition under another policy than today's.

    It lost a Harbor task's own network rules and disk size under a condition with a policy.
    """
    policy = with_defaults(policy_under(condition, recipe.policy), recipe.defaults)
    every_key_set = Policy.model_validate(policy.model_dump())
    today = recipe.source.fitted(policy, recipe.task_args)
    first_release = recipe.source.fitted(every_key_set, recipe.task_args)
    return bool(condition.policy) and today.model_dump() != first_release.model_dump()
