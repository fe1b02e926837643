"""This generator makes a fresh question and its answer from each `rng` that the vault gives it."""

from random import Random

GOODS = ("barrels", "crates", "sacks", "pallets")


def warehouse(rng: Random, days: int = 4) -> dict[str, object]:
    goods = rng.choice(GOODS)
    stock = rng.randrange(4000, 9000)
    story = [f"A warehouse holds {stock} {goods}."]
    for day in range(1, days + 1):
        change = rng.choice((-1, 1)) * rng.randrange(100, 900)
        verb = "arrive" if change > 0 else "leave"
        story.append(f"On day {day}, {abs(change)} {verb}.")
        stock += change
    question = " ".join([*story, f"How many {goods} are there now?"])
    return {"question": question, "answer": stock, "goods": goods}
