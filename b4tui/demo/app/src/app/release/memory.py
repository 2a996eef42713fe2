from pydantic import BaseModel

from b4tui.sdk import Memory


class Fact(BaseModel):
    subject: str
    predicate: str
    value: str


memory = Memory(kind="semantic", scope=["workspace", "route"], schema=Fact)
