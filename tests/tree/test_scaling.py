import sys

import pytest

from codegen.language.loading import builtin_files
from tests.support import shell, write_spec

MEASURE = """
import resource, sys
from codegen.cli.main import main
try:
    main(sys.argv[1:])
finally:
    peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")][0].split()[1]
    print(resource.getrusage(resource.RUSAGE_SELF).ru_utime, peak)
"""


def cost(*arguments):
    return [
        float(word)
        for word in shell(sys.executable, "-c", MEASURE, "generate", *arguments).split()[-2:]
    ]


@pytest.mark.slow
def test_ten_times_the_ops_costs_at_most_ten_times_as_much(project):
    count = 10 * sum(len(file.specs) for file in builtin_files())
    ops = (
        f"@elementwise\ndef op{i}(a, b):\n    return c.silu(a) * b + {i}\n" for i in range(count)
    )
    seconds, kilobytes = cost("--out", "builtin")
    many_seconds, many_kilobytes = cost("--out", "many", "--specs", write_spec("".join(ops)))
    assert kilobytes < 300_000
    assert many_seconds < 10 * seconds and many_kilobytes < 10 * kilobytes
