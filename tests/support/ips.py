"""Rules for `ips`, and messages that they match."""

import json
import re

ANY = "tcp any any -> any any"
REQUEST = (
    b"POST /a/./b/../c%2ephp?id=1%20OR HTTP/1.1\r\nHost: WWW.Example.com:8080\r\nCookie: who=me\r\n"
    b"User-Agent:   curl/8\r\nReferer: there\r\n"
)
RESPONSE = (
    b"HTTP/1.1 404 Not Here\r\nServer: mine\r\nSet-Cookie: new=1\r\nContent-Encoding: gzip\r\n"
)
MATCHING = [
    'http.uri; content:"/a/c.php?id=1 OR"; startswith; endswith;',
    'content:"c.php"; http_uri; offset:3; depth:5;',
    'uricontent:"C.PHP"; nocase;',
    'http_uri; content:"C.PHP", nocase, offset 3; http_method; content:"POST";',
    'http.uri.raw; content:"/./b/../c%2e";',
    'content:"%20"; http_raw_uri;',
    'pcre:"/^\\/a\\/c\\.php/U";',
    'http.method; content:"POST"; http.host; content:"www.example.com"; endswith;',
    'content:"Example.com:8080"; http_raw_host;',
    'http.header; content:"User-Agent: curl/8|0d 0a|"; content:!"Cookie";',
    'content:"Agent|3a|   curl"; http_raw_header;',
    'http.cookie; content:"who=me";',
    'content:"curl"; http_user_agent; http.referer; content:"there";',
    'http.header_names; content:"|0d 0a|Host|0d 0a|Cookie|0d 0a|";',
    'http.request_line; content:"POST /a/./"; http.protocol; content:"1.1"; content:"HTTP"; distance:-8;',
    'content:"secret"; http_client_body; content:"POST"; http_method;',
    'http.request_body; content:"the"; startswith; content:!"absent"; content:"secret"; endswith;',
    'http.stat_code; content:"404"; http.stat_msg; content:"Not Here"; http.server; content:"mine";',
    'flow:established,to_client; content:"new=1"; http_cookie;',
    'file_data; content:"inflated"; pkt_data; content:"gzip";',
    'http.response_body; pcre:"/^an inf.+d text$/";',
    'flow:to_server; content:"Cookie";',
    'pcre:"/w(h)o=\\1?me/"; pcre:!"/nothing/";',
]
OTHERS = [
    'http.uri; content:"../";',
    'http.uri; content:"c.php"; depth:7;',
    'http.uri; content:"C.PHP";',
    'http.host; content:"8080";',
    'http.header; content:"who=me";',
    'http.accept; content:!"anything";',
    'http.method; content:"POST"; http.uri; content:!"php";',
    'http.request_body; content:"the"; endswith;',
    'http.request_body; content:"the"; content:!"secret";',
    'http.response_body; content:"secret";',
    'flow:to_client; content:"who=me";',
    'flow:not_established; content:"POST";',
    'content:"inflated";',
]
RULES = """# Local rules
var NET [10.0.0.0/8]
alert tcp $NET any -> any 80 (msg:"kept"; \\
    content:"a|3b|b"; sid:1;)  # a note
alert tcp any any -> any any (content:"a"; byte_test:1,>,2,0; sid:2;)
#alert tcp any any -> any any (content:"off"; sid:3;)
alert tls any any -> any any (tls.sni; content:"a"; sid:4;)
drop http (
    msg:"over (several) lines";
    http_uri; content:"/b", nocase;
    sid:5;
)
alert tcp any any -> any any (content:"a"; sid:1;)
alert tcp any any -> any any (pcre:"/(/"; sid:6;)
alert tcp any any -> any any (http.uri; content:"a"; http.stat_code; content:"200"; sid:7)
"""


def ips(*rules, **options):
    numbered = [re.sub(r"\)$", f" sid:{n};)", rule) for n, rule in enumerate(rules, start=1)]
    return f"ips: {json.dumps({'rules': numbered} | options)}"
