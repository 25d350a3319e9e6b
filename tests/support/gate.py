"""Reading what `readproof check --format json` printed."""

import json


def not_passed(done):
    report = json.loads(done.stdout)
    found = {finding["name"]: finding["status"] for finding in report["findings"] if finding["status"] != "pass"}
    assert done.returncode == report["exit_code"] == (2 if found else 0)
    return found
