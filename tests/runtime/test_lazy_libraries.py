"""The generated packages of the real clients, imported lazily in a process of their own."""

import subprocess
import sys

CHECK = """
import importlib.metadata, sys
from b4tui.runtime.process.lazy_libraries import defer_unused_modules
defer_unused_modules()
import httpx, openai, langsmith.run_trees
assert not {"rich", "openai.types.batch", "langsmith.types.dataset"} & set(sys.modules)
from langchain_openai import ChatOpenAI
import langgraph.graph, langgraph_sdk
assert not {"langchain_openai.llms", "langgraph_sdk.client"} & set(sys.modules)

assert langgraph_sdk.get_client is langgraph_sdk.client.get_client
assert langgraph_sdk.__version__ == importlib.metadata.version("langgraph-sdk")
exec("from langchain_openai import *; AzureChatOpenAI, OpenAIEmbeddings")
assert openai.types.batch.Batch is openai.types.Batch
assert not hasattr(openai.types, "NoSuchType")
exec("from openai.types.chat import *; ChatCompletion")
for name in ("openai.types", "openai.types.responses", "langsmith.types", "anthropic.types"):
    package = importlib.import_module(name)
    assert len(dir(package)) > 20
    for each in dir(package):
        assert not isinstance(getattr(package, each), type(sys)) or each.islower(), each
"""
ONE_THREAD = """
import psutil, sys
from b4tui.runtime.process import preload
preload.prepare(preload._BY_NEED)
assert all(module in sys.modules for modules in preload._BY_NEED.values() for module in modules)
assert psutil.Process().num_threads() == 1
assert "numpy" not in sys.modules  # Its forks would all draw the same random numbers.
"""


def test_what_is_unused_is_not_imported_and_every_name_still_resolves():
    done = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_all_that_can_be_preloaded_exists_and_leaves_a_process_fit_to_fork():
    done = subprocess.run([sys.executable, "-c", ONE_THREAD], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
