from functools import partial

from rs_caption.model import load_captioner
from rs_caption.model.backbone import Student
from rs_caption.model.voices import Voice
from rs_caption.training.distil import Distilling, distil
from rs_caption.training.example import Example, Source
from rs_caption.training.labels import Label
from rs_caption.training.loop import Schedule
from rs_caption.training.scenes import drawings

KINDS = {"water": drawings.open_water, "cloud": partial(drawings.cloud, None, 1.0)}


def test_a_student_learns_from_a_few_chips_and_a_second_run_only_resumes(tmp_path):
    examples = [
        Example(partial(draw, seed), Source.DRAWN, "train" if seed < 4 else "val", Voice.MAP, Label.of(name))
        for name, draw in KINDS.items()
        for seed in range(5)
    ]
    student = Student(region_translator=32, summary_translator=16)
    recipe = Distilling(0, student, Schedule(15, 1e-2, 8, 0), Schedule(25, 1e-2, 8, 0))
    card = distil(examples, recipe, tmp_path / "work", tmp_path / "student")
    captions = load_captioner(card.folder, "cpu").caption([draw(4) for draw in KINDS.values()], [0.5, 0.5])
    assert [caption.tags[0] for caption in captions] == list(KINDS)
    assert card.about["validation"]["chips"] == 2

    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "work").glob("*.pt")}
    assert distil(examples, recipe, tmp_path / "work", tmp_path / "again").digest == card.digest
    assert len(written) == 2
    assert written == {path: path.stat().st_mtime_ns for path in (tmp_path / "work").glob("*.pt")}
