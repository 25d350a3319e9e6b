import pytest

from readproof.common.errors import InputError
from readproof.workers.drivers.browser.locate import find_chromium


def test_the_setting_then_path_then_playwrights_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("READPROOF_CHROMIUM", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt-get install"):
        find_chromium()
    for name in (
        "chromium-1200/chrome-linux64/chrome",
        "chromium_headless_shell-999/chrome-linux/headless_shell",
        "chromium_headless_shell-1200/chrome-headless-shell-linux64/chrome-headless-shell",
        "bin/chromium",
        "bin/chromium-headless-shell",
    ):
        better = tmp_path / name
        better.parent.mkdir(parents=True, exist_ok=True)
        better.touch(mode=0o755)
        assert find_chromium() == str(better)
    monkeypatch.setenv("READPROOF_CHROMIUM", "chromium")
    assert find_chromium() == str(tmp_path / "bin/chromium")
    assert find_chromium(str(better)) == str(better)
