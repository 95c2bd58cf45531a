"""Pick twelve recent articles that between them cover what is being written about.

The embeddings are simulated: twelve topics, a few of them popular. k-center finds the rare topics
that a random sample misses, and would pick garbled articles just as eagerly. In high dimensions
nearly all angles are alike, so a radius within twice the best is no feat: the random sample
misses most topics, with a radius only a third larger. Judge the picks by what they cover.
"""

import numpy as np

from kcenter import DynamicKCenter

TOPICS, DIMENSION, PER_HOUR, HOURS_LIVE = 12, 256, 100, 24


def main() -> None:
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(TOPICS, DIMENSION))
    shares = 1 / np.arange(1, TOPICS + 1) ** 2
    topics = rng.choice(TOPICS, (48, PER_HOUR), p=shares / shares.sum())
    noise = rng.normal(size=(*topics.shape, DIMENSION))
    embeddings = (directions[topics] + noise).astype(np.float32)

    model = DynamicKCenter(k=TOPICS, metric="cosine")
    for hour, (vectors, labels) in enumerate(zip(embeddings, topics, strict=True)):
        now = np.datetime64("2027-01-01T00") + np.timedelta64(hour, "h")
        model.advance(now)
        model.insert(vectors, now + np.timedelta64(HOURS_LIVE, "h"), payloads=labels.tolist())
    answer = model.solution(effort=0.2)

    live = embeddings[-HOURS_LIVE:].reshape(-1, DIMENSION)
    live /= np.linalg.norm(live, axis=1, keepdims=True)
    sample = rng.choice(len(live), TOPICS, replace=False)
    sample_radius = np.arccos((live @ live[sample].T).max(axis=1).min())
    sample_topics = set(topics[-HOURS_LIVE:].ravel()[sample])

    print(f"{len(model)} live articles, on {len(np.unique(topics[-HOURS_LIVE:]))} topics")
    for name, covered, radius in (
        ("k-center", set(answer.payloads), answer.radius),
        ("random", sample_topics, sample_radius),
    ):
        print(f"{name:8}  {len(covered):2} topics, worst angle {np.degrees(radius):.0f}°")
    print(f"No twelve articles can do better than {np.degrees(answer.lower_bound):.0f}°.")
    print("In high dimensions a factor of 2 says little: compare the topics, not the angles.")


if __name__ == "__main__":
    main()
