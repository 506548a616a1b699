"""Fetches a URL with clients that ignore proxy variables or bring their own roots."""

import asyncio
import ssl
import sys
import urllib.request

import aiohttp
import httpx
import requests
import urllib3

url, roots = sys.argv[1:3]


def trust():
    return ssl.create_default_context(cafile=roots)


async def with_aiohttp():
    async with aiohttp.ClientSession() as session, session.get(url, ssl=trust()) as response:
        return await response.text()


async def with_async_httpx():
    async with httpx.AsyncClient(verify=trust(), trust_env=False) as client:
        return (await client.get(url)).text


def with_client_certificate():
    context = trust()
    context.load_cert_chain(sys.argv[3])
    return httpx.get(url, verify=context).text


def untrusted():
    try:
        return requests.get(url).text
    except requests.exceptions.SSLError:
        return "refused"


if sys.argv[3:]:
    print(with_client_certificate())
else:
    print(urllib.request.urlopen(url, context=trust()).read().decode())
    print(urllib3.PoolManager(ca_certs=roots).request("GET", url).data.decode())
    print(requests.get(url, verify=roots).text)
    print(httpx.get(url, verify=trust(), trust_env=False).text)
    print(httpx.get(url, verify=False).text)
    print(asyncio.run(with_aiohttp()))
    print(asyncio.run(with_async_httpx()))
    print(untrusted())
