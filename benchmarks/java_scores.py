"""Our learners' macro F1 on the reference streams, and in brackets its lead over the Java one's.

python -m benchmarks.java_scores
"""

import numpy as np

from benchmarks.scoring import java_figures, print_row, reference_streams, run

SEEDS = 1, 2, 3


def main() -> None:
    java, streams = java_figures("macro_f1"), reference_streams()
    print_row("Learner", *streams, "Mean")
    for learner in ("siruos", *sorted({name for name, _ in java} - {"siruos"})):
        spec = f"{learner}:memory_mb=4096"
        ours = [np.mean([run(spec, path, s).macro_f1 for s in SEEDS]) for path in streams.values()]
        theirs = [java[learner, stream] for stream in streams]
        pairs = zip([*ours, np.mean(ours)], [*theirs, np.mean(theirs)], strict=True)
        print_row(f"`{learner}`", *(f"{mine:.1f} ({mine - other:+.1f})" for mine, other in pairs))


if __name__ == "__main__":
    main()
