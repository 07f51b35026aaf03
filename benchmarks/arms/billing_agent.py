"""An agent as people write them: the OpenAI Agents SDK, with function tools on `requests` and `stripe`."""

import os
import sys

import requests
import stripe
from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled

set_default_openai_api("chat_completions")
set_tracing_disabled(True)
stripe.api_key, stripe.api_base = os.environ["STRIPE_API_KEY"], os.environ["STRIPE_URL"]


@function_tool
def find_customer(name: str) -> str:
    """Look up a customer's id."""
    reply = requests.get(f"{os.environ['CRM_URL']}/customers", params={"name": name}, timeout=10)
    reply.raise_for_status()
    return str(reply.json()["id"])


@function_tool
def charge(customer: str, cents: int) -> str:
    """Charge the customer's card."""
    return stripe.PaymentIntent.create(customer=customer, amount=cents, currency="usd").status


agent = Agent(name="billing", instructions="You charge customers.", model="instant", tools=[find_customer, charge])
print(Runner.run_sync(agent, sys.argv[1]).final_output)
