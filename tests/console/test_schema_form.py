"""The form, held to the schemas that pydantic writes."""

from enum import Enum
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter

from b4tui.console.schema_form import FormError, SchemaForm
from b4tui.core.text.safe import SECRETS

SECRET = "sk-form-0123456789abcdef"


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Address(BaseModel):
    city: str
    token: str = ""


class Order(BaseModel):
    item: str = Field(description="What to buy")
    amount: int = Field(1, ge=1)
    price: float | None = Field(None, gt=0)
    gift: bool = False
    size: Size = Size.SMALL
    speed: Literal[1, "1"] = 1
    address: Address | None = None
    parts: list["Order"] = []


def order(initial=None, **texts):
    form = SchemaForm(Order.model_json_schema(), *([initial] if initial else []))
    form.texts.update(texts)
    return form


def test_each_property_gets_a_field_of_its_kind():
    assert [(f.name, f.kind, f.required, f.hint) for f in order().fields] == [
        ("item", "text", True, "text"),
        ("amount", "number", False, "default: 1"),
        ("price", "number", False, "number"),
        ("gift", "choice", False, "default: false"),
        ("size", "choice", False, "default: small"),
        ("speed", "choice", False, "default: 1"),
        ("address", "json", False, "JSON object"),
        ("parts", "json", False, "default: []"),
    ]


def test_the_value_is_one_that_the_model_takes():
    form = order(item="a\nb", amount="3", gift="true", speed='"1"', address='{"city": "Oslo"}')
    value = {"item": "a\nb", "amount": 3, "gift": True, "speed": "1", "address": {"city": "Oslo"}}
    assert form.value() == value
    assert Order.model_validate(form.value(), strict=False).amount == 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("item", "", "item: this is required."),
        ("amount", "two", "amount: this is not a number."),
        ("amount", "1.5", "amount: 1.5 is not of type 'integer'"),
        ("price", "0", "price: 0 is less than or equal to the minimum of 0"),
        ("price", "1e999", "price: this is not a number."),
        ("address", "{", "address: not JSON"),
        ("address", '{"city": 1}', "address: city: 1 is not of type 'string'"),
        ("parts", "[{}]", "parts: 0: 'item' is a required property"),
    ],
)
def test_a_fault_names_its_field(name, text, message):
    with pytest.raises(FormError) as caught:
        order(**{"item": "x", name: text}).value()
    assert caught.value.field == name
    assert str(caught.value).startswith(message)


def test_a_switch_that_would_lose_text_is_refused():
    form = order(item="x", amount="two")
    with pytest.raises(FormError):
        form.switch()
    assert (form.raw, form.texts["amount"]) == (False, "two")
    form.texts["amount"] = "2"
    form.switch()
    assert form.edited
    form.texts[""] = "[1]"
    with pytest.raises(FormError):
        form.switch()
    form.texts[""] = '{"item": "y", "extra": true}'
    form.switch()
    assert (form.texts["extra"], form.value()) == ("true", {"item": "y", "extra": True})


def test_a_masked_value_stays_whole_unless_it_is_edited():
    SECRETS.add([SECRET])
    initial = {"item": f"key {SECRET}", "address": {"city": "Oslo", "token": SECRET}}
    form = order(initial)
    assert SECRET not in str(form.texts)
    form.texts["address"] = form.texts["address"].replace("Oslo", "Rome")
    form.switch()
    assert SECRET not in str(form.texts)
    form.texts[""] = form.texts[""].replace("Rome", "Bern")
    assert form.value() == initial | {"address": {"city": "Bern", "token": SECRET}}
    form.switch()
    form.texts["item"] += "!"
    with pytest.raises(FormError, match=r"item: .* hides a secret"):
        form.value()


@pytest.mark.parametrize("text", ["a\r\nb", "a\x1b[2Jb", "a\u2028b"])
def test_text_that_a_box_would_rewrite_is_edited_as_json(text):
    form = order({"item": text})
    form.texts["item"] = form.texts["item"].replace('b"', 'c"')
    assert form.value() == {"item": text[:-1] + "c"}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (TypeAdapter(str).json_schema(), "5", "5"),
        (TypeAdapter(bool).json_schema(), "false", False),
        (TypeAdapter(int | None).json_schema(), "", None),
        (TypeAdapter(list[int]).json_schema(), "[1]", [1]),
        ({"type": "object"}, "", {}),
        (None, "null", None),
        ({"type": "nonsense", "properties": 3, "anyOf": 1}, "1", 1),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}}, "1", 1),
    ],
)
def test_a_value_that_is_no_object_has_one_field(schema, text, value):
    form = SchemaForm(schema)
    (name,) = form.texts
    form.texts[name] = text
    assert form.value() == value


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from([*Order.model_fields, "other", ""]), VALUES))
def test_any_initial_value_survives_both_switches(initial):
    form = SchemaForm(Order.model_json_schema(), initial)
    for _ in range(3):
        form.switch()
    assert (form.fields[0].initial, form.edited) == (initial, False)
