"""`python -m tests.fuzz TARGET FOLDER [libFuzzer's options]`. The folder keeps the corpus and any finding."""

import random
import sys
from pathlib import Path

import atheris

target, folder, *options = sys.argv[1:]
package = {"expressions": "allocator.cel", "reader": "allocator.kube"}.get(target, "allocator.kube.reading")
root = Path(__file__).parents[2]
modules = (".".join(path.relative_to(root).with_suffix("").parts) for path in root.glob("allocator/**/*.py"))
others = [name.removesuffix(".__init__") for name in modules if not name.startswith(package)]
with atheris.instrument_imports(include=["allocator"], exclude=others):  # `include` takes only top-level packages
    from tests.fuzz import seeds, targets


def mutate(data, size, seed):
    chance = random.Random(seed)
    if target == "archives" or chance.random() < 0.4:
        return atheris.Mutate(data, size)
    return (seeds.with_other_part if target == "expressions" else seeds.with_other_value)(data, chance)[:size]


corpus = Path(folder) / target
corpus.mkdir(parents=True, exist_ok=True)
for number, data in enumerate(seeds.seeds(target)):
    (corpus / f"seed-{number}").write_bytes(data)
dictionary = Path(__file__).with_name("cel.dict" if target == "expressions" else "yaml.dict")
defaults = [f"-dict={dictionary}", f"-artifact_prefix={corpus}-", "-max_len=8192", "-timeout=120", "-rss_limit_mb=1024"]
atheris.Setup([sys.argv[0], *defaults, *options, str(corpus)], targets.TARGETS[target], custom_mutator=mutate)
atheris.Fuzz()
