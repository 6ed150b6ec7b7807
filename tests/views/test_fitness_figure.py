import itertools

import numpy as np
import pytest

from animatgym.evolve import Generation, Method
from animatgym.views import fitness_figure
from animatgym.views.fitness import read_log

LOG = "generation,evaluations,best_fitness,mean_fitness\n0,100,0.5,-0.25\n1000,200,1.125,1e-05\n"
TABLE = [[0, 0.5, -0.25], [1000, 1.125, 1e-5]]


def drawn(log):
    return {
        line.get_label(): line.get_xydata().tolist() for line in fitness_figure(log).axes[0].lines
    }


def test_records_a_log_and_its_folder_give_the_same_lines(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    records = (Generation(g, 100, best, mean, None, False, {}) for g, best, mean in TABLE[::-1])
    expected = {"best": [[0, 0.5], [1000, 1.125]], "mean": [[0, -0.25], [1000, 1e-5]]}
    assert drawn(records) == drawn(str(tmp_path / "log.csv")) == drawn(tmp_path) == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace(",", "\t"),
        "sep=;\n" + LOG.replace(",", ";").replace(".", ","),
        "Run 3,,,\n\n" + LOG.replace("\n", "\n,,,\n"),
        LOG.replace("best_fitness", " Best Fitness").replace("-0", "\N{MINUS SIGN}0"),
        LOG.replace("1000", '"1,000"'),
        LOG.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    ],
)
def test_a_log_that_a_spreadsheet_saved(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_log(tmp_path / "log.csv"), TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (LOG.splitlines()[0], "no generations"),
        (LOG.replace("evaluations", "generation"), "two columns"),
        (LOG.replace("0.5", "nan"), "line 2: best_fitness is 'nan'"),
        (LOG.replace("0.5", "0,5"), "line 2 has more cells"),
        (LOG[:-7], "line 3: mean_fitness is ''"),
        (LOG + LOG.splitlines()[1], "generation 0 is repeated"),
        ("generation;best_fitness;mean_fitness\n0;1,234;1\n", "'1,234'"),  # either of two numbers
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        fitness_figure(tmp_path / "log.csv")


def test_an_endless_method_is_refused_and_a_slice_of_it_is_drawn():
    class Counting(Method):
        state = restore = None
        numbers = itertools.count()

        def __next__(self):
            return Generation(next(self.numbers), 0, 1.0, 0.0, None, False, {})

    method = Counting()
    with pytest.raises(ValueError, match="never ends"):
        fitness_figure(method)
    assert [x for x, _ in drawn(itertools.islice(method, 3))["best"]] == [0, 1, 2]
    with pytest.raises(ValueError, match="Generation records"):
        fitness_figure([1, 2])
