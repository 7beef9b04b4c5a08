"""What Slurm offers this user: partitions, their kinds of node, limits and accounts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from jaxbuild import host, slurm
from jaxbuild.compat import spelling
from jaxbuild.discovery.naming import conventions
from jaxbuild.errors import BadInput
from jaxbuild.plan.jobs import minutes

_GRES = re.compile(r"(?:^|,)gpu(?::(?!\d+(?:[(,]|$))([^:,]+))?(?::no_consume)?:(\d+)")


@dataclass(frozen=True)
class Nodes:
    """Those of one partition that are alike, with one type of GPU."""

    partition: str
    count: int
    cpus: int
    mebibytes: int
    features: tuple[str, ...] = ()
    gpus: int = 0  # that Slurm counts
    gpu_type: str = ""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.gpu_type, *self.features, self.partition

    @property
    def model(self) -> str:
        """A compute capability or an AMD target; empty if nothing tells."""
        return model_in(self.model_label)

    @property
    def model_label(self) -> str:
        return next(filter(model_in, self.labels), "")


@dataclass(frozen=True)
class Association:
    account: str
    partition: str
    qos: Sequence[str]
    default_qos: str
    minutes: int | None

    @property
    def usual_qos(self) -> str:
        return self.default_qos or (self.qos[0] if len(self.qos) == 1 else "normal")


@dataclass(frozen=True)
class Queues:
    cluster: str = ""
    nodes: Sequence[Nodes] = ()
    partitions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # scontrol's fields
    associations: Sequence[Association] = ()
    default_account: str = ""
    qos_minutes: Mapping[str, int | None] = field(default_factory=dict)
    qos_over_partitions: Sequence[str] = ()  # whose limits come before a partition's QOS

    @property
    def accounts(self) -> list[str]:
        """The default first."""
        names = sorted({association.account for association in self.associations})
        return sorted(names, key=lambda name: name != self.default_account)

    def allows(self, partition: str, kind: str, name: str) -> bool:
        """`kind` is Accounts or Qos."""
        rules = self.partitions.get(partition, {})
        allowed, denied = rules.get(f"Allow{kind}", "ALL"), rules.get(f"Deny{kind}", "")
        return (allowed == "ALL" or name in allowed.split(",")) and name not in denied.split(",")

    def association(self, account: str, partition: str) -> Association | None:
        own = [a for a in self.associations if a.account == (account or self.default_account)]
        fitting = [a for a in own if a.partition in (partition, "")]
        return max(fitting, key=lambda association: association.partition, default=None)

    def policy_minutes(self, partition: str, account: str, qos: str) -> int | None:
        """The limit that accounting sets. The first that is set counts, as in Slurm."""
        association = self.association(account, partition)
        of_job = qos or (association.usual_qos if association else "")
        names = [self.partitions.get(partition, {}).get("QoS", ""), of_job]
        names = names[::-1] if of_job in self.qos_over_partitions else names
        limits = [*map(self.qos_minutes.get, names), association.minutes if association else None]
        return next((limit for limit in limits if limit), None)


@cache
def model_in(label: str) -> str:
    """The GPU that a GRES type, a feature or a partition's name speaks of."""
    if target := re.search(r"gfx\d[\da-f]{2,3}", label.lower()):
        return target[0]
    for name, pattern in conventions()["amd_targets"].items():
        if re.search(pattern, label, re.I):
            return str(name)
    # gpuA100x4, v100l and a100_80gb are all in use.
    words = re.sub(r"gpus?|nvidia|(?<=\d)(x\d+|l|m|-?\d\dgb?)\b", " ", label.lower()).strip(" _-")
    # A bare number is no compute capability here.
    if re.fullmatch(r"[\d.]{0,3}|compute[_-]?\d+", words) or not re.search(r"\d|titan", words):
        return ""
    with suppress(BadInput):
        return spelling.capability(words)
    return ""


def limit(text: str) -> int | None:
    return minutes(text) if text[:1].isdigit() else None


def _nodes(row: Sequence[str]) -> Iterator[Nodes]:
    partition, count, cpus, memory, gres, listed = row
    features = tuple(name for name in listed.split(",") if name not in ("", "(null)"))
    sizes = [int(text.rstrip("+")) for text in (count, cpus, memory)]
    for gpu_type, gpus in _GRES.findall(gres) or [("", "0")]:
        yield Nodes(partition, sizes[0], sizes[1], sizes[2], features, int(gpus), gpu_type)


def _accounting(*words: str) -> list[list[str]]:
    return slurm.table("sacctmgr", "--noheader", "--parsable2", "show", *words) or []


def read() -> Queues | None:
    """None where Slurm does not answer."""
    # Without --all, Slurm leaves out what is hidden or closed to the user's groups.
    rows = slurm.table(
        "sinfo", "--noheader", "--exact", "--noconvert", "--format=%R|%D|%c|%m|%G|%f"
    )
    if rows is None and slurm.cluster().problem:  # a site may keep its nodes private
        return None
    described = slurm.table("scontrol", "--oneliner", "--all", "show", "partition") or []
    partitions = [dict(re.findall(r"(\w+)=(\S*)", "|".join(row))) for row in described]
    config = "\n".join(row[0] for row in slurm.table("scontrol", "show", "config") or [])
    named = re.search(r"^ClusterName *= *(\S+)", config, re.M)
    cluster, user = named[1] if named else "", host.user()
    columns = "format=cluster,account,partition,qos,defaultqos,maxwall"
    associations = [
        Association(account, partition, re.findall("[^,]+", qos), default_qos, limit(wall))
        for where, account, partition, qos, default_qos, wall in _accounting(
            "associations", f"user={user}", columns
        )
        if where == cluster or not cluster
    ]
    defaults = _accounting("user", user, "format=defaultaccount") if associations else []
    qos = _accounting("qos", "format=name,maxwall,flags") if associations else []
    return Queues(
        cluster,
        [nodes for row in rows or () if len(row) == 6 and row[1] != "0" for nodes in _nodes(row)],
        {rules["PartitionName"]: rules for rules in partitions if "PartitionName" in rules},
        associations,
        defaults[0][0] if defaults else "",
        {name: limit(wall) for name, wall, _ in qos},
        [name for name, _, flags in qos if "OverPartQOS" in flags],
    )
