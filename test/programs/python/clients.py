"""Fetches a URL with clients that ignore proxy variables or bring their own roots."""

import asyncio
import ssl
import sys
import urllib.request

import aiohttp
import httpx
import httpx2
import requests
import urllib3

url, roots = sys.argv[1:3]


def trust():
    return ssl.create_default_context(cafile=roots)


async def with_aiohttp():
    async with aiohttp.ClientSession() as session, session.get(url, ssl=trust()) as response:
        return await response.text()


async def with_async(package):
    async with package.AsyncClient(verify=trust(), trust_env=False) as client:
        return (await client.get(url)).text


def with_client_certificate():
    context = trust()
    context.load_cert_chain(sys.argv[3])
    return httpx.get(url, verify=context).text


def attempt(fetch):
    try:
        print(fetch())
    except Exception as error:
        print(type(error).__name__)


if sys.argv[3:]:
    print(with_client_certificate())
else:
    attempt(lambda: urllib.request.urlopen(url, context=trust()).read().decode())
    attempt(lambda: urllib3.PoolManager(ca_certs=roots, retries=False).request("GET", url).data.decode())
    attempt(lambda: requests.get(url, verify=roots).text)
    attempt(lambda: httpx.get(url, verify=trust(), trust_env=False).text)
    attempt(lambda: httpx.get(url, verify=False).text)
    attempt(lambda: asyncio.run(with_aiohttp()))
    attempt(lambda: asyncio.run(with_async(httpx)))
    attempt(lambda: asyncio.run(with_async(httpx2)))
    attempt(lambda: requests.get(url).text)
