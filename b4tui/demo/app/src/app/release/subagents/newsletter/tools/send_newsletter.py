from ....shop import WORKSPACE


def send_newsletter(subject: str, body: str) -> dict[str, str]:
    """Send a newsletter to all customers. In this sample, that adds it to outbox.txt."""
    with (WORKSPACE / "outbox.txt").open("a", encoding="utf-8") as file:
        print(f"Subject: {subject}\n\n{body}\n", file=file)
    return {"subject": subject, "file": "outbox.txt"}
