"""The payment service of cures.yaml. It keeps its own list of charges, which can be read back."""

from pydantic import BaseModel

from windtunnel import Service

service = Service("Charges customers.", simulated=True)


class Charge(BaseModel):
    id: int
    order: str
    cents: int


class Charges(BaseModel):
    charges: list[Charge]


_made: list[Charge] = []


@service.operation(writes=True)
def charge(order: str, cents: int) -> Charge:
    """Charge the customer for an order. Each call makes a new charge."""
    _made.append(Charge(id=len(_made) + 1, order=order, cents=cents))
    return _made[-1]


@service.operation()
def list_charges(order: str) -> Charges:
    """List the charges for an order."""
    return Charges(charges=[each for each in _made if each.order == order])
