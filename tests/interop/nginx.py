"""nginx as an HTTPS load balancer on loopback, which sends each request to the next node."""

import shutil

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr notice;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    ssl_certificate {certificate}/server.pem;
    ssl_certificate_key {certificate}/server.key;
    proxy_http_version 1.1;
    proxy_next_upstream off;
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Proto https;
    add_header X-Node $upstream_addr always;
    {servers}
}}
"""
# Pages take turns of their own, or a page's assets could bring every page back to the same node.
SERVER = """
    upstream pages-{port} {{ {nodes} }}
    upstream rest-{port} {{ {nodes} }}
    server {{
        listen 127.0.0.1:{port} ssl http2;
        location ~ ^/(console|_paystile)/(?!assets/) {{ proxy_pass http://pages-{port}; }}
        location / {{ proxy_pass http://rest-{port}; }}
    }}
"""


def start(start_server, folder, certificate, nodes_by_port):
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    assert program, "nginx is not on PATH"
    servers = "".join(
        SERVER.format(port=port, nodes=" ".join(f"server {url.removeprefix('http://')};" for url in urls))
        for port, urls in nodes_by_port.items()
    )
    (folder / "nginx.conf").write_text(CONFIG.format(certificate=certificate.folder, servers=servers))
    # It logs this once its ports are open.
    start_server(
        [program, "-p", folder, "-c", "nginx.conf"],
        lambda lines: any("event method" in line for line in lines),
    )
