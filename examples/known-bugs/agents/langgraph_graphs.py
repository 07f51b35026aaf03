"""Three graphs on a SQLite checkpointer. Usage: langgraph_graphs.py GRAPH WORKDIR"""

import os
import sys
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from shop import post_orders


class Order(TypedDict):
    item: str


def graph_of(node: object) -> StateGraph:
    return StateGraph(Order).add_node("only", node).add_edge(START, "only")


def order(state: Order) -> None:
    post_orders(state["item"])


def order_until_done(_: Order) -> None:
    while (item := interrupt("What shall I add?")) != "Nothing.":
        post_orders(item)


def order_in_a_task_and_ask(state: Order) -> None:
    task(post_orders)(state["item"]).result()
    interrupt("Do you want a receipt?")


GRAPHS = {
    "node": graph_of(order),
    "loop": graph_of(order_until_done),
    "subgraph": graph_of(graph_of(order_in_a_task_and_ask).compile()),
}

name, workdir = sys.argv[1:]
thread = {"configurable": {"thread_id": "1"}}
with SqliteSaver.from_conn_string(f"{workdir}/checkpoints.db") as saver:
    graph = GRAPHS[name].compile(checkpointer=saver)
    saved = graph.get_state(thread)
    if saved.interrupts:
        start = Command(resume=os.environ["WINDTUNNEL_REQUEST"])
    else:
        start = None if saved.next else {"item": "bolts"}
    questions = graph.invoke(start, thread, durability="sync").get("__interrupt__")
print(questions[0].value if questions else "The order has been placed.")
