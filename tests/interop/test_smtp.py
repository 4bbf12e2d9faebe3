"""Mail reaches aiosmtpd over TLS or not at all, and Python's email package reads it."""

from urllib.parse import quote

import pytest
import requests
import smtp
from aiosmtpd.smtp import AuthResult
from conftest import PATIENCE_SECONDS, Mock, wait_for

PASSWORD = "p@ss/word#1"
LOGIN = f"api:{quote(PASSWORD, safe='')}@"
CONFIG = """
public_url = "https://api.example.com"

[upstreams.api]
url = "{upstream}"

[signup]

[brand]
name = "한빛 지도"
support_email = "help@example.com"
"""


@pytest.fixture
def start(start_gateway, start_mock):
    """Starts a gateway that sends to `url`."""
    config = CONFIG.format(upstream=start_mock(Mock))
    return lambda url, ca_file=None: start_gateway(config + smtp.config(url, ca_file))


class Logins(list):
    """An authenticator that notes each try, and whether it came over TLS."""

    def __call__(self, server, session, envelope, mechanism, login):
        over_tls = server.transport.get_extra_info("ssl_object") is not None
        self.append((login.login.decode(), login.password.decode(), over_tls))
        return AuthResult(success=login.password.decode() == PASSWORD, handled=False)


def sign_up(gateway, language="en"):
    form, headers = {"name": "Kiosks", "email": "owner@example.com"}, {"Accept-Language": language}
    page = requests.post(f"{gateway.url}/_paystile/signup", form, headers=headers, timeout=PATIENCE_SECONDS)
    assert page.status_code == 200, page.text


def failure(gateway):
    def a_failed_mail():
        return [mail for mail in gateway.admin("GET", "/v1/mail-deliveries")["items"] if mail["failures"]]

    [mail] = wait_for(a_failed_mail)
    return mail


def test_starttls_comes_before_the_password(start, certificate):
    logins = Logins()
    with smtp.running(
        tls_context=certificate.context(), authenticator=logins, auth_require_tls=False
    ) as inbox:
        sign_up(start(f"smtp://{LOGIN}127.0.0.1:{inbox.port}", certificate.ca_file))
        assert inbox.take().over_tls
    assert logins == [("api", PASSWORD, True)]


def test_a_wrong_password_is_reported_but_not_shown(start, certificate):
    with smtp.running(tls_context=certificate.context(), authenticator=Logins(), auth_required=True) as inbox:
        sign_up(gateway := start(f"smtp://api:hunter2@127.0.0.1:{inbox.port}", certificate.ca_file))
        mail = failure(gateway)
    assert "535" in mail["last_error"] and "hunter2" not in mail["last_error"]
    assert mail["status"] == "failing"
    assert inbox.mails == []


def test_a_server_without_starttls_gets_no_password_and_no_mail(start):
    logins = Logins()
    with smtp.running(authenticator=logins, auth_require_tls=False) as inbox:
        sign_up(gateway := start(f"smtp://{LOGIN}127.0.0.1:{inbox.port}"))
        assert "STARTTLS" in failure(gateway)["last_error"]
    assert (logins, inbox.mails) == ([], [])


@pytest.mark.parametrize(("scheme", "option"), [("smtps", "ssl_context"), ("smtp", "tls_context")])
@pytest.mark.parametrize("fault", ["unknown authority", "other name"])
def test_a_server_with_an_untrusted_certificate_gets_no_password_and_no_mail(
    start, certificate, tmp_path, scheme, option, fault
):
    ca_file, logins = None, Logins()
    if fault == "other name":
        certificate = smtp.Certificate.issue(tmp_path, "DNS:mail.example.com")
        ca_file = certificate.ca_file
    with smtp.running(
        **{option: certificate.context()}, authenticator=logins, auth_require_tls=False
    ) as inbox:
        sign_up(gateway := start(f"{scheme}://{LOGIN}127.0.0.1:{inbox.port}", ca_file))
        mail = failure(gateway)
    assert "certificate" in mail["last_error"] and mail["status"] == "failing"
    assert (logins, inbox.mails) == ([], [])


@pytest.mark.parametrize(("code", "status"), [(451, "failing"), (554, "failed")])
def test_a_refusal_that_quotes_the_link_shows_no_link_and_the_mail_can_be_sent_again(start, code, status):
    with smtp.running() as inbox:
        inbox.refuse = lambda mail: f"{code} Blocked: {mail.link}"
        sign_up(gateway := start(f"smtp://127.0.0.1:{inbox.port}"))
        mail = failure(gateway)
        assert mail["status"] == status
        assert "Blocked" in mail["last_error"] and "pst_" not in mail["last_error"]

        inbox.refuse = None
        if status == "failed":
            gateway.admin("POST", f"/v1/mail-deliveries/{mail['id']}/resend")
        link = inbox.take().link.replace("https://api.example.com", gateway.url)
    assert requests.get(link, timeout=PATIENCE_SECONDS).status_code == 200


@pytest.mark.parametrize(("code", "status"), [(530, "failing"), (550, "failed"), (559, "failed")])
def test_only_a_reply_from_550_to_559_is_final_and_no_error_shows_the_recipient(start, code, status):
    with smtp.running() as inbox:
        inbox.refuse = lambda mail: f"{code} Refused <{mail.recipients[0]}>"
        sign_up(gateway := start(f"smtp://127.0.0.1:{inbox.port}"))
        mail = failure(gateway)
    assert mail["status"] == status
    assert "Refused <…>" in mail["last_error"] and "owner@" not in mail["last_error"]


def test_korean_mail_is_decoded(start, certificate):
    with smtp.running(ssl_context=certificate.context()) as inbox:
        sign_up(gateway := start(f"smtps://127.0.0.1:{inbox.port}", certificate.ca_file), "ko")
        confirmation = inbox.take()
        name = '물류 <b>"팀"</b>, =?utf-8?q?=0D=0ABcc:_other@example.com?= ' + "가" * 100
        users = f"/v1/customers/{gateway.customer(1, name=name).id}/users"
        gateway.admin("POST", users, {"email": "developer@example.com", "language": "ko"})
        invitation = inbox.take()

    for mail, reader, subject, words in [
        (confirmation, "owner@example.com", "이메일 주소를 확인하세요", "한빛 지도 계정을 만드세요"),
        (invitation, "developer@example.com", "팀 초대", name),
    ]:
        message = mail.message
        assert mail.raw.isascii() and max(map(len, mail.raw.splitlines())) <= 998
        assert mail.recipients == [reader] == message.get_all("To")
        assert message["Subject"] == f"[한빛 지도] {subject}"
        assert (message["From"], message["Reply-To"]) == ("한빛 API <api@example.com>", "help@example.com")
        assert message["Date"].datetime and message["Message-ID"].endswith("@example.com>")
        assert message.get_content_type() == "text/plain" and words in message.get_content()
        assert mail.link.startswith("https://api.example.com/_paystile/")
