"""The commands as a user runs them."""

import json
import subprocess
import sys

from click.testing import CliRunner

from rs_caption.cli import main

SMALL_ENCODER = 'encoder = "resnet18.a1_in1k"\ninput_size = 64\n'
QUICK = "width = 128\nattribute_size = 16\nepochs = 12\nlearning_rate = 0.004\nbeams = 3\n"


def run(*arguments):
    # With no PATH there is no Java, whose METEOR takes ten seconds to start.
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, env={"PATH": ""})


def train(data, output, *options, config=None):
    if config is not None:
        (file := output.with_suffix(".toml")).write_text(config, "utf-8-sig")
        options = (*options, "--config", file)
    result = run("train", data, "-o", output, "--progress", "none", *options)
    assert result.exit_code == 0, result.stderr
    return output


def without_torch(*commands):
    """Their JSON lines."""
    code = (
        "import json, sys; sys.modules.update(torch=None, onnx=None, timm=None)\n"
        "from click.testing import CliRunner; from rs_caption.cli import main\n"
        "for command in json.loads(sys.argv[1]):\n"
        "    result = CliRunner().invoke(main, command, catch_exceptions=False)\n"
        "    assert result.exit_code == 0, result.stderr\n"
        "    print(result.stdout, end='')"
    )
    listed = json.dumps([list(map(str, command)) for command in commands])
    done = subprocess.run([sys.executable, "-c", code, listed], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
