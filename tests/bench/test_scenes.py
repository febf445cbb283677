from codegen.compiler.instance import Instance
from codegen.families.rows.scenes import Scene
from codegen.formats.dtypes import BF16
from codegen.language.loading import load_file
from tests.support import ROOT


def test_a_table_grows_with_the_rows_and_not_with_their_indices():
    specs = load_file(ROOT / "docs/examples/engine_specs.py").specs
    (spec,) = (x for x in specs if x.name == "moe_unpermute")
    rows, columns = 1000, 512
    ((size,),) = Scene(Instance(spec, BF16), (rows,), columns).index_sizes(rows).values()
    assert rows // 2 < size <= rows + columns
