"""What jaxbuild reads from Slurm's own commands, where their output has more than one form."""

import re

from support.cluster import wait_for
from support.own_slurm import own_slurm

from jaxbuild import slurm

JOB = "#!/bin/bash\n#SBATCH --job-name=jaxbuild-test\n#SBATCH --account=alpha\n{}\ntrue\n"


def ask(user, expression, **env):
    program = "from pathlib import Path; from jaxbuild import slurm"
    answer = user.shell(f'python -c "{program}; print({expression})"', **env)
    assert answer.returncode == 0, answer.stderr
    return answer.stdout.strip()


def test_a_site_with_huge_nodes_that_hides_them_from_users(cluster, user, monkeypatch):
    def edit(conf):
        return f"{re.sub('CPUs=[0-9]+', 'CPUs=1024', conf)}PrivateData=nodes\n"

    with own_slurm(cluster, edit) as own:
        monkeypatch.setenv("SLURM_CONF", str(own.conf))
        assert {partition.cpus for partition in slurm.cluster().partitions} == {1024}
        assert "denied" in user.shell("sinfo", SLURM_CONF=own.conf).stderr
        seen = "repr(slurm.cluster().problem), slurm.cluster().partitions"
        assert ask(user, seen, SLURM_CONF=own.conf) == "'' []"


def test_accounting_names_each_task_of_an_array_that_never_started(user, project):
    (project / "job").write_text(JOB.format("#SBATCH --hold\n#SBATCH --array=0,2-4%2"))
    job = ask(user, f"slurm.submit(Path('{project}/job'))")
    user.shell(f"scancel {job}")
    wait_for(
        lambda: re.search(r"]\|jaxbuild.*CANCELLED", user.shell(f"sacct -PXj {job}").stdout), 30
    )
    # A fake for a queue that has forgotten the job, which takes the real one over a minute.
    (project / "squeue").symlink_to("/bin/true")
    states = f"{{task: state.name for task, state in slurm.states(['{job}']).items()}}"
    found = ask(user, states, PATH=f"{project}:{user.env['PATH']}", SLURM_CLUSTERS="test")
    assert found == str({f"{job}_{task}": "CANCELLED" for task in (0, 2, 3, 4)})


def test_a_job_for_a_cluster_that_is_not_asked_is_refused(user, project, monkeypatch):
    for name in ("test", "other"):
        (project / name).write_text(JOB.format(f"#SBATCH --clusters={name}"))
    assert ask(user, f"slurm.try_out('compile', Path('{project}/test').read_text())") == "[]"
    monkeypatch.setenv("SLURM_CONF", user.env["SLURM_CONF"])
    (refusal,) = slurm.try_out("compile", (project / "other").read_text())
    assert "export SLURM_CLUSTERS=other" in refusal.fix
