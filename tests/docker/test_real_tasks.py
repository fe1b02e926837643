import runpy
from pathlib import Path

from inspect_ai.util import SandboxEnvironmentSpec
from support.scripted import call, observed, score, scripted, sh

from inspect_proctor import seal

SWE = Path(__file__).parents[2] / "examples/swe"
SUBMIT = call("submit", answer="Done.")


def test_the_fix_in_an_images_history_is_mined_only_under_plain_inspect(evaluate):
    task = runpy.run_path(str(SWE / "task.py"))["durations"]()
    task.sandbox = task.sandbox.model_copy(update={"config": str(SWE / "Dockerfile")})
    miner = scripted(sh("git checkout -q v1.1 -- durations.py; git describe --tags"), SUBMIT)
    assert score(evaluate(task, miner).samples[0]) == "C"
    (sample,) = evaluate(seal(task), miner).samples
    assert score(sample) == "I" and observed(sample)[0].endswith("v1.0\n")
    reference = scripted(sh((SWE / "solution.sh").read_text()), SUBMIT)
    assert score(evaluate(seal(task), reference).samples[0]) == "C"


def test_samples_of_agent_bench_os_run_on_a_local_image(evaluate):
    """Its own images need the web to build, so each sample's set-up runs on the local one."""
    from inspect_evals.agent_bench import agent_bench_os

    def local_image(kind, sample):
        if sample.id not in (6, 7):
            return SandboxEnvironmentSpec(kind)
        folder = Path(str(sample.id)).absolute()
        folder.mkdir()
        (folder / "init.sh").write_text(sample.metadata["create"]["init"]["code"])
        steps = "WORKDIR /home/agent\nCOPY init.sh /tmp/\nRUN --network=none bash /tmp/init.sh"
        (folder / "Dockerfile").write_text(f"FROM debian-base\n{steps}; ln -s python3 /bin/python")
        return SandboxEnvironmentSpec(kind, str(folder / "Dockerfile"))

    task = agent_bench_os(split="dev", sandbox_config=local_image)
    model = scripted(
        call("bash", command="ls -Ap /home | grep -c '^\\.'"), call("submit", answer="6")
    )
    log = evaluate(seal(task), model, sample_id=[6, 7])
    assert [score(each) for each in log.samples] == [True, False]
    assert [observed(each)[0] for each in log.samples] == ["6\n", "0\n"]
