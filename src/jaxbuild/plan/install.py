"""The plan for an environment of ready-made packages."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from jaxbuild.build import Build, Paths
from jaxbuild.compat.model import Situation, Verdict
from jaxbuild.facts.model import Cluster, Folder, Python
from jaxbuild.findings import Finding, worst_first
from jaxbuild.plan import checks, environment, identity, jobs, verification
from jaxbuild.plan.cuda import Cuda
from jaxbuild.plan.model import Change, Command, File, Plan, Script, Step, Supervision, tool
from jaxbuild.plan.site import Site
from jaxbuild.plan.target import Target
from jaxbuild.recipe.schema import Phase, Resources
from jaxbuild.release import published


@dataclass(frozen=True)
class Wanted:
    situation: Situation  # its Python has no path where conda is to bring it
    choice: Verdict
    runner: Python  # is there already, and runs the steps
    uv: str = ""  # empty: venv and pip

    @property
    def python_from_conda(self) -> bool:
        return self.choice.offer.route == "conda" or not self.situation.python.path

    @property
    def target(self) -> Target:
        situation, offer = self.situation, self.choice.offer
        cuda = None
        if offer.cuda and offer.route != "conda":
            capabilities = situation.gpus.capabilities
            cuda = Cuda(
                "bundled" if offer.route == "wheels" else "site", offer.toolkit, "", capabilities
            )
        release = published.release(offer.version)
        return Target(release, situation.backend, situation.python, None, cuda)


@dataclass(frozen=True)
class Facts:
    cluster: Cluster | None = None  # None: no job is submitted
    folders: Mapping[str, Folder] = field(default_factory=dict)
    was_installed: bool = False  # then the environment may hold packages of the user's


def only_binary() -> list[str]:
    return [f"--only-binary={project}" for project in published.routes()["binary_only"]]


library_folders = environment.library_folders


def _run_time(wanted: Wanted, paths: Paths) -> list[Change]:
    situation, offer = wanted.situation, wanted.choice.offer
    packages = paths.site_packages(situation.python.abi)
    changes = environment.run_time(
        situation.recipe,
        wanted.target,
        situation.machine,
        env=paths.env,
        site_packages=packages,
        hook=paths.hook,
    )
    if offer.cuda and offer.route == "wheels":
        changes += environment.nvidia_wheels_first(offer.cuda, packages)
    if offer.cuda and offer.route == "conda":
        changes.append(Change("add-flag", "XLA_FLAGS", f"--xla_gpu_cuda_data_dir={paths.env}"))
    return changes


def describe(wanted: Wanted, recipe_name: str, site: Site) -> Build:
    situation, offer = wanted.situation, wanted.choice.offer
    recipe, machine, python = situation.recipe, situation.machine, situation.python
    modules = environment.modules(recipe, recipe.run_time_modules(gpu=offer.route == "site-wheels"))
    made_of = {
        "route": offer.route,
        "requirements": list(wanted.choice.requirements),
        "find_links": offer.find_links or None,
        "python": python.abi,
        "arch": machine.arch,
    }
    in_use = [
        "conda" if wanted.python_from_conda else python.path,
        modules.load,
        list(map(asdict, _run_time(wanted, Paths("", "")))),
        *modules.image,
    ]
    flavour = f"cuda{offer.cuda}" if offer.cuda else "cpu"
    build_id = f"{offer.version}-{flavour}-{offer.route}-{identity.digest([made_of, in_use])[:8]}"
    paths = Paths(site.record(build_id), site.tree(build_id))
    return Build(
        id=build_id,
        kind="install",
        version=offer.version,
        backend=situation.backend,
        paths=paths,
        cache=site.own_cache,
        base_python=paths.python if wanted.python_from_conda else python.path,
        abi=python.abi,
        modules=modules,
        env=_run_time(wanted, paths),
        arch=machine.arch,
        markers=identity.markers(recipe, machine),
        recipe_name=recipe_name,
        recipe=recipe.model_dump(exclude_unset=True),
        project=site.project,
        account=site.account,
        key=build_id,
        provenance={
            **made_of,
            "python_version": python.abi if wanted.python_from_conda else python.version,
            "built_on": machine.hostname,
            "versions_file": paths.conda_versions if offer.route == "conda" else paths.versions,
        },
    )


def plan(
    wanted: Wanted, site: Site, build: Build, facts: Facts, earlier: Sequence[Finding] = ()
) -> Plan:
    recipe, machine, paths = wanted.situation.recipe, wanted.situation.machine, build.paths
    on_gpu = build.backend != "cpu"
    requests: dict[Phase, Resources] = {}
    if facts.cluster and on_gpu:
        owner = {"project": site.project, "account": site.account}
        request = jobs.resources(recipe, "verify", **owner, env=machine.env)
        requests["verify"] = jobs.at_most(request, verification.VERIFY_MINUTES)
    install = _step(wanted, build, facts.was_installed)
    scripts = [Script("prepare", [install]), verification.script(build, requests.get("verify"))]
    files = {
        paths.constraints: File("lines.j2", {"lines": wanted.target.release.caps}),
        f"{paths.hook}/usercustomize.py": File("usercustomize.py.j2", {"build": build}),
    }
    brings_cuda = on_gpu and wanted.choice.offer.route != "site-wheels"
    home = machine.env.get("HOME", "")
    room = "install-with-cuda" if brings_cuda else "install"
    findings = [
        *checks.modules(machine, build.modules.load),
        *earlier,
        *checks.same_cpu(recipe, machine),
        *checks.storage(
            wanted.target, site, facts.folders, home, is_fresh=not facts.was_installed, room=room
        ),
        *jobs.problems(requests, facts.cluster),
    ]
    settings = _settings(wanted, build)
    runner = wanted.runner.path
    return Plan(
        paths.record, runner, build.modules, scripts, files, settings, worst_first(findings)
    )


def _step(wanted: Wanted, build: Build, repair: bool) -> Step:
    situation, offer, paths = wanted.situation, wanted.choice.offer, build.paths

    def own(name: str, /, **options: str | None) -> Command:
        return tool(wanted.runner.path, paths.record, name, **options)

    of_pip = None if wanted.python_from_conda else build.site_packages
    commands = [own("tidy", temporary=paths.temporary, packages=of_pip)]
    commands += [] if repair else [own("remove", path=paths.env)]
    if wanted.python_from_conda:
        commands.append(_conda(wanted, paths, repair))
        commands.append(own("freeze-conda", env=paths.env, output=paths.conda_versions))
    if offer.route != "conda":
        commands += [own("expire-cache", cache=_uv_cache(build))] * bool(wanted.uv)
        commands += _from_index(wanted, build, repair)
    if offer.cuda:
        flag = next(c.value for c in reversed(build.env) if c.action == "add-flag")
        commands.append(own("check-cuda-tools", root=flag.partition("=")[2]))
        # The GPU job can be hours away; a broken import should not wait for it.
        imports = {"env": paths.env, "version": build.version}
        commands.append(tool(paths.python, paths.record, "check-imports", **imports))
    if offer.route != "conda":
        where = {"packages": build.site_packages, "output": paths.versions}
        commands.append(own("freeze", **where, find_links=offer.find_links or None))
    env = [
        *environment.pip(build.cache, paths.temporary),
        *environment.network(situation.recipe, situation.machine.env),
        *(Change("set", name, value) for name, value in _installer_env(wanted, build).items()),
        *build.env,
        Change("set", "JAX_PLATFORMS", "cpu"),
    ]
    supervision = Supervision(
        keeps=[paths.python, build.site_packages], discards=[] if repair else [paths.env]
    )
    title = f"Install jax {offer.version} ({offer.route}, {offer.flavour})"
    return Step("install", title, commands, env, paths.record, supervision=supervision)


def _uv_cache(build: Build) -> str:
    return f"{build.cache}/uv"


def _installer_env(wanted: Wanted, build: Build) -> dict[str, str]:
    values: dict[str, str] = {}
    if wanted.uv:
        # Never symbolic links: the cache is on scratch, which gets purged.
        values |= {"UV_CACHE_DIR": _uv_cache(build), "UV_LINK_MODE": "hardlink"}
    if wanted.python_from_conda:
        cache = f"{build.cache}/conda"
        values |= {"CONDA_PKGS_DIRS": f"{cache}/pkgs", "MAMBA_ROOT_PREFIX": cache}
        values |= {
            "XDG_CACHE_HOME": cache,
            "CONDA_REGISTER_ENVS": "false",
        }
    if wanted.choice.offer.route == "conda" and wanted.choice.offer.cuda:
        # The solver looks for a driver, and a login node has none.
        values["CONDA_OVERRIDE_CUDA"] = wanted.choice.offer.toolkit
    return values


def _conda(wanted: Wanted, paths: Paths, repair: bool) -> Command:
    situation, choice = wanted.situation, wanted.choice
    verb = ["install", "--force-reinstall"] if repair else ["create"]
    packages = [f"python={situation.python.abi.removesuffix('t')}"]
    packages += ["python-freethreading"] * situation.python.free_threaded
    packages = [*(choice.requirements if choice.offer.route == "conda" else packages), "pip"]
    options = ["--yes", f"--prefix={paths.env}", "--override-channels", "--channel=conda-forge"]
    wanted_again = [f"--file={paths.conda_versions}"]
    conda = situation.machine.conda or "micromamba"
    return [conda, *verb, *options, *(wanted_again if repair else packages)]


def _from_index(wanted: Wanted, build: Build, repair: bool) -> list[Command]:
    python, offer, paths = wanted.situation.python.path, wanted.choice.offer, build.paths
    words = [*only_binary(), *[f"--find-links={offer.find_links}"] * bool(offer.find_links)]
    # With pip inside, `pip install` in a shell with the profile adds to this environment.
    words += [f"--requirement={paths.versions}"] if repair else [*wanted.choice.requirements, "pip"]
    make = environment.venv(python, paths.env, build.modules)
    install = [paths.python, "-m", "pip", "install", *["--force-reinstall"] * repair]
    if wanted.uv and build.modules.uenv:
        make = [*make, "--without-pip"]  # uv can only link to a Python
    elif wanted.uv:
        make = [wanted.uv, "venv", "--no-project", "--allow-existing", f"--python={python}"]
        make = [*make, paths.env]
    if wanted.uv:
        install = [*tool(wanted.runner.path, paths.record, "with-pip-settings"), wanted.uv]
        install += ["pip", "install", f"--python={paths.python}", *["--reinstall"] * repair]
    return [*([] if wanted.python_from_conda else [make]), [*install, *words]]


def _settings(wanted: Wanted, build: Build) -> dict[str, str]:
    offer, python = wanted.choice.offer, wanted.situation.python
    installer = wanted.situation.machine.conda if offer.route == "conda" else wanted.uv or "pip"
    from_conda = f"{python.abi} (conda-forge)"
    settings = {
        "build": build.id,
        "recipe": build.recipe_name,
        "jax": f"{offer.version} for {offer.flavour}, by the route {offer.route}",
        "requirements": " ".join(wanted.choice.requirements),
        "python": from_conda if wanted.python_from_conda else f"{python.version} ({python.path})",
        "installer": installer,
        "uenv": build.modules.uenv,
        "modules": " ".join(build.modules.load),
        "account": build.account if offer.cuda else "",
        "record": build.paths.record,
    }
    return {name: value for name, value in settings.items() if value}
