"""Environment Modules 3.2, as a fake that says what 3.2.13 does."""

FAKE = """module() {
  [[ $2 != nope/1 ]] || echo "ModuleCmd_Load.c(213):ERROR:105: Unable to locate a modulefile" >&2
}
"""


def test_a_failed_load_is_seen_though_its_status_is_zero(jaxbuild, tmp_path):
    (tmp_path / "init").write_text(FAKE)
    settings = [f"--set=modules.init={tmp_path}/init", "--set=modules.load=there/1,nope/1"]
    plan = jaxbuild("from-source", "--recipe=local", "--cpu", *settings, "--dry-run", "--json").json
    (found,) = (f for f in plan["findings"] if f["cause"] == "module-not-found")
    assert found["evidence"].startswith("The module nope/1 could not be loaded")
