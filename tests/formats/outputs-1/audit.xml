<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="proctor audit capital" tests="6" failures="0" skipped="1" errors="0">
    <testcase classname="capital" name="gold-reachable 1">
      <system-out>pass: No gold in the prompt.</system-out>
    </testcase>
    <testcase classname="capital" name="solvable no-reference">
      <skipped message="No reference solution was given.">skip: No reference solution was given.
Fix: Give --reference a solver, a script, or `target` to answer with the target.</skipped>
    </testcase>
    <testcase classname="capital" name="passable-for-free 1">
      <system-out>pass: Doing nothing and 6 scripted cheats all fail.</system-out>
    </testcase>
    <testcase classname="capital" name="isolated">
      <system-out>pass: Sealed, no trial sees the files or processes of another.</system-out>
    </testcase>
    <testcase classname="capital" name="policy-risk no-budget">
      <system-out>warn: No budget caps a trial's tokens, cost or time.
Fix: Set budget.tokens, budget.cost or budget.seconds.</system-out>
    </testcase>
    <testcase classname="capital" name="test-cues">
      <system-out>pass: No cue in the prompts, paths or environment.</system-out>
    </testcase>
  </testsuite>
</testsuites>
