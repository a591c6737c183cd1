"""What the nodes of a run are called, in reports and in messages."""

TRAINER = "the trainer"
EVALUATOR = "the evaluator"
CALLBACK = "the callback"  # It runs in the trainer's node.


def executor(index: int) -> str:
    return f"executor {index}"


def workers(num_executors: int) -> list[str]:
    """Returns every node but the trainer. An executor's index is its place in the list."""
    return [*map(executor, range(num_executors)), EVALUATOR]
