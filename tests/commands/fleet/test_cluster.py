"""`fleet` on real Slurm and real sshd."""

import json
import shutil
import signal
import subprocess
import time

import pytest

from gpudoctor.commands.fleet.node_sets import fold
from support import GPUDOCTOR, needs_no_gpu, script
from support.cluster import BARE, DOWN, ERROR_803, HANGING, NODES, OTHER_GCC, PROGRAMS_NEEDED, STOCK, Cluster, wait_for

pytestmark = [pytest.mark.cluster, needs_no_gpu]
either_way = pytest.mark.parametrize("via", ["ssh", "slurm"])
JSON = "--format=json"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    missing = [name for name in PROGRAMS_NEEDED if not shutil.which(name)]
    assert not missing, "apt install slurmctld slurmd slurm-client munge openssh-server iproute2 g++-11"
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        # Nodes that fill one cache at the same time. After that, a node's answer takes seconds.
        first = cluster.fleet("ssh", "check", "-w", fold([*STOCK, OTHER_GCC]), JSON)
        assert [group["nodes"] for group in first.json["groups"]] == [list(STOCK), [OTHER_GCC]], first
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(started):
    yield started
    started.assert_nothing_is_left()


def reasons(run):
    return {node: why.partition(":")[0] for node, why in run.json["unanswered"].items()}


@either_way
def test_each_node_is_named_rightly_within_the_deadline(via, cluster, tmp_path):
    nodes, deadline = ["-w", fold(NODES)] if via == "ssh" else [], 60
    # A compiler that only the submitter has must not reach the nodes.
    path = f"{script(tmp_path / 'bin/gcc', 'exit 1').parent}:{cluster.environ['PATH']}"
    began = time.monotonic()
    run = cluster.fleet(via, "check", *nodes, "--deadline", deadline, "--save", tmp_path / "saved", JSON, PATH=path)
    assert time.monotonic() - began < deadline
    majority, *others = run.json["groups"]
    assert (run.code, majority["nodes"], majority["ok"]) == (1, list(STOCK), True), run
    causes = {group["nodes"][0]: (group["differences"][0]["key"], group["differences"][0]["b"]) for group in others}
    assert causes == {
        OTHER_GCC: ("host compiler", "gcc 11.3.0"),
        ERROR_803: ("driver", "gives error 803"),
        HANGING: ("driver", "hangs"),
    }
    assert [group["findings"][0]["id"] for group in others[1:]] == ["driver-compat-conflict", "tool-timeout"]
    assert reasons(run) == {DOWN: "unreachable", BARE: "no gpudoctor"}
    assert json.loads((tmp_path / "saved/n2.json").read_text())["facts"]["system"]["hostname"] == "n2"
    assert cluster.run(*GPUDOCTOR, "fleet", "compare", tmp_path / "saved", JSON).json == run.json
    bad = cluster.run(*GPUDOCTOR, "fleet", "compare", tmp_path / "saved", "--format=nodes").out
    # Slurm has the dead node out of service already, which ssh cannot know.
    at_fault = [ERROR_803, HANGING, *([DOWN] if via == "ssh" else [])]
    assert cluster.run("scontrol", "show", "hostnames", bad.strip()).out.split() == at_fault


@either_way
def test_options_reach_the_nodes_as_text(via, cluster, tmp_path):
    keyword = f"$(touch {tmp_path}/ran); `touch {tmp_path}/ran` %h 100% 'a\" *"
    run = cluster.fleet(via, "test", "-w", "n1", "-k", keyword, JSON)
    assert repr(keyword) in run.json["unanswered"]["n1"] and not (tmp_path / "ran").exists(), run
    assert (run.code, reasons(run)) == (1, {"n1": "could not run"})


def test_a_partitions_nodes_run_the_tests(cluster):
    run = cluster.fleet("slurm", "test", "--partition", "stock", "-k", "rowwise_add", "--fanout", 2)
    assert run.code == 0 and "3 nodes: n[1-3]" in run.out and "passed, but none ran on a GPU" in run.out, run


def test_busy_and_drained_nodes_are_not_passed(cluster):
    cluster.run("scontrol", "update", "nodename=n2", "state=drain", "reason=new fan")
    cluster.run("sbatch", "--exclusive", "-w", "n3", "-o", "/dev/null", "--job-name=other", "--wrap", "sleep 600")
    try:
        wait_for(lambda: "RUNNING" in cluster.run("squeue", "-ho", "%T").out)
        run = cluster.fleet("slurm", "check", "--partition", "stock", JSON)
        assert (run.code, reasons(run), run.json["bad"]) == (1, {"n2": "drained", "n3": "busy"}, []), run
        assert "new fan" in run.json["unanswered"]["n2"]
        assert cluster.run("squeue", "-ho", "%j").out.split() == ["other"]
    finally:
        cluster.run("scancel", "--name=other")
        cluster.run("scontrol", "update", "nodename=n2", "state=resume")


def test_what_slurm_refuses_is_not_taken_for_a_busy_node(cluster):
    run = cluster.fleet("slurm", "check", "-w", "n1", "--via-options", "--mem=100T", JSON)
    assert reasons(run) == {"n1": "could not run"} and "emory" in run.json["unanswered"]["n1"], run
    assert reasons(cluster.fleet("slurm", "check", "-w", "n1", "--gres=gpu:8", JSON)) == {"n1": "could not run"}
    run = cluster.fleet("slurm", "check", "-w", "n1", "--partition", "nowhere")
    assert run.code == 2 and "nowhere" in run.err


def test_a_frozen_controller_is_no_fault_of_the_nodes(cluster):
    cluster.run("pkill", "-STOP", "slurmctld")
    try:
        run = cluster.fleet("slurm", "check", "-w", "n[1-3]", "--deadline=4")
    finally:
        cluster.run("pkill", "-CONT", "slurmctld")
    assert run.code == 2 and "controller did not answer sinfo in 4 s" in run.err


@either_way
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_submitter_ends_the_work_on_the_nodes(via, number, cluster, tmp_path):
    # A shell's background job starts with SIGINT ignored.
    command = ["env", "--default-signal", *cluster.command(via, "check", "-w", f"n1,{HANGING}", "--save", tmp_path)]
    with subprocess.Popen([*cluster.enter, *command], env=cluster.environ, stderr=subprocess.DEVNULL) as submitter:
        wait_for(lambda: (tmp_path / "n1.json").exists(), 60)
        assert any("driver_child" in process for process in cluster.leftovers())
        cluster.run("pkill", f"-{number}", "-f", "^[^ ]* -m gpudoctor fleet")
        assert submitter.wait(20) in (128 + number, -number)
    run = cluster.run(*GPUDOCTOR, "fleet", "compare", tmp_path, JSON)
    assert (run.json["groups"][0]["nodes"], reasons(run)) == (["n1"], {HANGING: "no report"})


@either_way
def test_a_node_that_never_prints_or_prints_rubbish(via, cluster, tmp_path):
    body = "case $(hostname) in n1) exec sleep 600;; n2) printf '{\\n  \"schema\": 1, \\377';; *) kill -SEGV $$;; esac"
    program = script(tmp_path / "gpudoctor", body)
    run = cluster.fleet(via, "check", "-w", "n[1-3]", "--gpudoctor", program, "--deadline=8", JSON)
    assert (run.code, reasons(run)) == (1, {"n1": "timed out", "n2": "garbled", "n3": "could not run"}), run


def test_a_frozen_slurmd_holds_up_no_other_node(cluster):
    cluster.run("pkill", "-STOP", "-f", "^slurmd -N n3")
    try:
        run = cluster.fleet("slurm", "check", "--partition", "stock", "--deadline=25", JSON)
    finally:
        cluster.run("pkill", "-CONT", "-f", "^slurmd -N n3")
    assert run.json["groups"][0]["nodes"] == ["n1", "n2"] and reasons(run)["n3"] in ("unreachable", "timed out"), run
    wait_for(lambda: not cluster.leftovers(), 60)


def test_slurm_reads_the_folded_sets(cluster):
    names = ["a8", "a9", "a10", "a010", "a011", "r1n1", "r1n2", "r2n1", "g1-ib", "g2-ib", "h1.x.org", "h2.x.org", "z"]
    assert sorted(cluster.run("scontrol", "show", "hostnames", fold(names, for_slurm=True)).out.split()) == sorted(
        names
    )
