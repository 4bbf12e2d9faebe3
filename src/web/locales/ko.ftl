## Frame

sections = 메뉴
overview = 개요
customers = 고객
usage = 사용 내역
attention = 확인 필요
statements = 정산서
prices = 요금
keys = 키
sample-data = 데모입니다. 고객과 사용 내역은 모두 예시 데이터입니다.
error-title = 요청을 처리하지 못했습니다
back-to-start = 처음으로 돌아가기
other-origin = 다른 사이트에서 보낸 양식이어서 아무것도 변경하지 않았습니다.
any = 전체
newest = 최신
older = 이전
copy = 복사
copied = 복사됨
export = CSV 내보내기
filter = 조회
more-filters = 상세 조건
search = 검색
show = 조회
save = 저장
edit = 수정

## Signing in

sign-in = 로그인
sign-out = 로그아웃
console-sign-in = 콘솔 로그인
portal-sign-in = 계정 로그인
token-hint = PAYSTILE_ADMIN_TOKEN 값 또는 paystile.token 파일의 내용입니다.
api-key = API 키
api-key-hint = 전달받은 로그인 링크를 열어도 됩니다.
have-a-code = 초대 코드가 있습니다
join = 초대 코드를 입력하세요
code-hint = 숫자 { $digits }자리입니다.
see-plan = 요금제 보기
too-many-guesses = 잘못된 코드를 너무 많이 입력했습니다. 1분 뒤에 다시 시도하세요.

## Fields

field-token = 관리자 토큰
field-name = 이름
field-email = 이메일
field-plan = 요금제
field-invite_code = 초대 코드
field-external_id = 외부 ID
field-credits = 크레딧
field-reason = 사유
field-expires_at = 만료일(UTC)
field-cap = 사용 한도
field-routes = 라우트
field-q = 이름, 이메일, 코드
field-customer = 고객 ID
field-key = 키 ID
field-route = 라우트
field-method = 메서드
field-status = 상태 코드(404, 5xx)
field-outcome = 결과
field-idempotency_key = 멱등성 키
field-from = 시작일(UTC)
field-to = 종료일(UTC)
field-min_duration_ms = 최소 소요 시간(ms)

## Columns

time = 시각
day = 날짜(UTC)
customer = 고객
request = 요청
status = 상태
outcome = 결과
price = 요금
charged = 차감
duration = 소요 시간
actions = 작업
balance = 잔액
kind = 종류
remaining = 남은 양
expires = 만료
key = 키
routes = 라우트
spent-of-cap = 사용 / 한도
ends = 종료

## Overview

calls = 호출
credits = 크레딧
error-rate = 오류율
latency = 평균 지연 시간
unit-calls = 일별 호출 수
unit-credits = 일별 차감량
unit-error-rate = 호출 대비 %
unit-latency = 호출당 ms
no-calls-in-period = 이 기간에는 호출이 없습니다
as-table = 표로 보기
last-days = { $days }일
top-customers = 상위 고객
top-routes = 상위 라우트
upstreams = 이 노드의 업스트림
no-upstreams = 설정에 업스트림이 없습니다.
breaker = 서킷 브레이커
failure-rate = 실패율
bulkhead = 벌크헤드 슬롯
waiting = 대기
breaker-closed = 닫힘
breaker-open = 열림
breaker-half_open = 반열림
breaker-forced_open = 강제 열림
force-open = 강제로 열기
force-open-confirm = 브레이커를 닫을 때까지 이 업스트림으로 가는 모든 호출을 거부할까요?
close-breaker = 닫기

## Customers

no-customers = 고객이 없습니다.
new-customer = 새 고객
edit-customer = 고객 수정
create-customer = 고객 만들기
opening-credits = 초기 크레딧
invite-hint = 숫자 { $digits }자리입니다. “auto”를 입력하면 빈 코드를 배정합니다. 선택 사항입니다.
external-id-hint = 자체 시스템에서 쓰는 고객 ID입니다. 선택 사항입니다.
status-active = 활성
status-suspended = 정지됨
suspend = 정지
suspend-confirm = 이 고객의 호출을 거부하고 로그아웃시킬까요?
activate = 정지 해제
make-link = 로그인 링크
link-works-once = 이 링크를 고객에게 보내세요. 24시간 안에 한 번만 쓸 수 있습니다.
recent-calls = 최근 호출
all-calls = 모든 호출

## Credits

grants = 지급 내역
no-grants = 아직 지급된 크레딧이 없습니다.
new-grant = 크레딧 지급
grant = 지급
expire-grant = 만료 처리
expire-grant-confirm = 이 지급분의 남은 크레딧을 회수할까요?
kind-manual = 수동 지급
kind-allowance = 정기 제공
kind-payment = 결제
kind-refund = 환불
opening = 기초 잔액
expired = 만료
closing = 기말 잔액
forgiven = 면제
statement-rule = 단위는 크레딧입니다. 기초 잔액 + 네 가지 지급 − 차감 − 만료 = 기말 잔액. 면제는 처리된 호출의 요금 중 잔액을 넘은 부분이며, 이 계산에 들어가지 않습니다.
calls-30 = 최근 30일 호출
credits-30 = 최근 30일 크레딧
buy-credits = 크레딧 구매
manage-subscription = 구독 관리
pack = { $credits } 크레딧 · { $label }
expiring = 만료 예정 크레딧
nothing-expires = 만료 예정인 크레딧이 없습니다.
next-allowance = 다음 정기 제공
renews = 다음 갱신:
no-allowance = 이 요금제에는 정기 제공 크레딧이 없습니다.
allowance-day = 매일 자정({ $zone })에 { $credits } 크레딧을 제공합니다. 남은 양은 이월되지 않습니다.
allowance-month = 매월 1일({ $zone })에 { $credits } 크레딧을 제공합니다. 남은 양은 이월되지 않습니다.
credits-a-call = 호출당 크레딧
per-unit = + { $unit } { $per }당 { $credits }
per-bytes = + { $per }바이트당 { $credits } ({ $unit })
per-seconds = + { $per }초당 { $credits } ({ $unit })
at-most = 최대 { $credits }
without-counts = 응답에 사용량이 없으면 { $credits }
needs-balance = 잔액 { $credits } 이상 필요
no-routes = 이 요금제에는 라우트가 없습니다.
errors-are-free = 서버 오류와 시간 초과에는 요금이 부과되지 않습니다.

## Keys

no-keys = 아직 키가 없습니다.
new-key = 새 키
create-key = 키 만들기
cap-every-day = (오늘)
cap-every-month = (이번 달)
cap-hint = 이 키로 쓸 수 있는 총 크레딧입니다. 선택 사항입니다.
routes-hint = 이름을 쉼표로 구분합니다. 비우면 모두 허용합니다.
all-routes = 전체
key-active = 활성
key-ended = 종료됨
key-shown-once = 지금 이 키를 복사하세요. 다시 표시되지 않습니다.
rotate = 교체
rotate-confirm = 같은 제한을 가진 새 키를 만들까요? 기존 키는 폐기하지 않으면 24시간 더 작동합니다.
revoke = 폐기
revoke-confirm = 이 키를 즉시, 영구적으로 폐기할까요?
limited-key = 제한된 키로 로그인했으므로 그 키만 교체하거나 폐기할 수 있습니다.

## Calls

call = 호출
no-calls = 호출 내역이 없습니다.
details = 상세 정보
transaction-id = 거래 ID
attempts = 시도 횟수
client-ip = 호출자 주소
outcome-served = 처리됨
outcome-not_charged = 과금 안 함
outcome-upstream_error = API 오류
outcome-timeout = 시간 초과
outcome-refused = 거부됨
outcome-replayed = 재응답
outcome-streaming = 스트리밍 중
outcome-interrupted = 중단됨
outcome-unknown = 미확인
outcome-undone = 취소됨
why-charged = 이 호출에 요금이 부과된 이유
why-free = 이 호출에 요금이 부과되지 않은 이유
why-served = API가 과금 대상인 { $status } 코드로 응답했습니다. { $plan } 요금제에서 이 { $route } 호출의 요금은 { $price } 크레딧이며, 잔액에서 { $charged } 크레딧이 차감되었습니다.
why-cancelled = 요청이 API에 전달된 뒤 호출자가 연결을 끊었습니다. { $plan } 요금제에서 이 { $route } 호출의 요금은 { $price } 크레딧이며, 잔액에서 { $charged } 크레딧이 차감되었습니다.
why-not_enforced = { $plan } 요금제는 아직 과금하지 않습니다. 과금했다면 { $price } 크레딧이었습니다.
why-not_charged = API가 { $status } 코드로 응답했으며, 이 라우트는 이 응답에 과금하지 않습니다.
why-upstream_error = API에서 오류가 발생했습니다. 서버 오류에는 과금하지 않습니다.
why-timeout = API가 제때 응답하지 않았습니다. 시간 초과에는 과금하지 않습니다.
why-refused = 게이트웨이가 { $status } 코드로 호출을 거부했습니다. 거부된 호출에는 과금하지 않습니다.
why-replayed = 이전 호출과 같은 멱등성 키를 사용하여 그 호출의 응답을 무료로 받았습니다.
why-streaming = 응답을 아직 스트리밍하고 있습니다. 끝나면 과금됩니다.
why-interrupted = 게이트웨이가 호출을 끝까지 처리하지 못해 과금하지 않았습니다.
why-unknown = 이 호출이 반영되었는지 아직 알 수 없습니다. 반영된 경우에만 과금됩니다.
why-undone = 호출을 확인할 수 없어 취소했습니다.
why-later-charge = 호출 이후에 측정된 작업에 대해 API 운영자가 { $charged } 크레딧을 부과했습니다.
why-metered = 종량제 라우트이므로 요금은 아래의 사용량에 따라 정해집니다.
why-forgiven = 잔액이 부족했던 { $forgiven } 크레딧은 면제되었습니다.
reason-error_in_body = 응답은 정상적으로 시작되었지만 호출이 실패했다고 알렸습니다.
reason-estimated = 호출자가 응답이 끝나기 전에 연결을 끊어, 그때까지 전달된 텍스트로 토큰 수를 추정했습니다.
reason-no_matching_route = 요청이 이 경로의 어떤 라우트와도 일치하지 않았습니다.
reason-fallback_price = 응답에 사용량이 없어 라우트의 대체 요금이 적용되었습니다.
reason-insufficient_credits = 잔액이 요금보다 적었습니다.
reason-key_cap_reached = 키의 사용 한도에 도달했습니다.
reason-plan_not_configured = 호출을 받은 서버에 요금제가 설정되어 있지 않았습니다.
reason-rate_limited = 요금제의 호출 한도에 도달했습니다.
reason-retried = 같은 멱등성 키를 쓴 이후 호출로 대체되었습니다.
refund = 환불
refund-confirm = 이 호출에 차감된 크레딧을 돌려줄까요?
was-refunded = 환불 시각:

## Needs attention

open-calls = 결과를 알 수 없는 호출
no-open-calls = 결과를 알 수 없는 호출이 없습니다.
happened = 반영됨
happened-confirm = 이 호출에 과금할까요?
did-not-happen = 반영 안 됨
did-not-happen-confirm = 과금하지 않고, 다시 보낼 수 있게 할까요?
open-webhooks = 전달되지 않은 웹훅
no-open-webhooks = 모든 웹훅이 전달되었습니다.
event = 이벤트
destination = 대상
last-error = 마지막 오류
delivery-pending = 대기 중
delivery-failing = 재시도 중
delivery-failed = 실패
resend = 다시 보내기
open-payments = 확인이 필요한 결제
no-open-payments = 모든 결제가 고객과 연결되었습니다.
checkout = 세션 또는 청구서
amount = 금액
unmatched-unknown_customer = 해당하는 고객이 없습니다.
unmatched-unknown_pack = 설정에 없는 상품의 링크입니다.
unmatched-no_payment_required = 100% 할인 쿠폰 등으로 결제할 금액이 없었습니다.
unmatched-balance_full = 잔액이 한도에 도달했습니다.
unmatched-no_subscription = 구독에 속하지 않은 결제입니다.
unmatched-unknown_subscription = 구독이 아직 고객과 연결되지 않았습니다.
unmatched-no_new_period = 일할 계산 등으로, 새 기간에 대한 결제가 아닙니다.
unmatched-period_over = 결제한 기간이 이미 끝났습니다.
payment-test_payment = 테스트 결제이므로 금액을 장부에 기록하지 않았습니다.
payment-other_currency = 통화가 달라 금액을 장부에 기록하지 않았습니다.
payment-no_amount = 금액 정보가 없어 장부에 기록하지 않았습니다.
payment-already_spent = 환불 또는 이의 제기된 결제이지만, { $credits } 크레딧은 이미 사용되었거나 만료되었습니다.
payment-already_earned = 환불 또는 이의 제기된 결제이지만, 회수할 크레딧이 없습니다.
assign = 고객에 연결
assign-payment = 결제를 고객에 연결
customer-id-hint = cus_로 시작하며, 고객 페이지에서 볼 수 있습니다.
pack-hint = 비워 두면 결제한 상품의 크레딧을 지급합니다.
dismiss = 무시
dismiss-confirm = 크레딧을 지급하지 않고 이 결제를 무시할까요?

## After a form

done-created = 고객을 만들었습니다.
done-saved = 변경 사항을 저장했습니다.
done-suspended = 고객을 정지했습니다.
done-active = 고객의 정지를 해제했습니다.
done-granted = 크레딧을 지급했습니다.
done-expired = 지급분을 만료 처리했습니다.
done-revoked = 키를 폐기했습니다.
done-refunded = 호출을 환불했습니다.
done-resolved = 호출 결과를 확정했습니다.
done-resent = 웹훅을 다시 보내고 있습니다.
done-dismissed = 결제를 무시했습니다.
done-forced-open = 브레이커를 강제로 열었습니다.
done-closed = 브레이커를 닫았습니다.

## Problems, by code and field. Without a line here, the engine's English is shown.

problem-not_found-code = 이 코드에 해당하는 요금제가 없습니다. 확인한 뒤 다시 입력하세요.
problem-invalid_key-ticket = 이미 사용했거나 만료된 링크입니다. 새 링크를 요청하세요.
problem-invalid_key-token = 관리자 토큰이 올바르지 않습니다.
problem-invalid_key = 알 수 없거나 폐기 또는 만료된 키입니다.
problem-not_found = 찾을 수 없습니다. 주소를 확인하세요.
problem-method_not_allowed = 이 방식으로는 열 수 없는 주소입니다.
problem-customer_suspended = 정지된 계정입니다. API 운영자에게 문의하세요.
problem-invite_code_taken = 다른 고객이 쓰고 있는 초대 코드입니다. 다른 코드를 입력하세요.
problem-email_taken = 다른 고객이 쓰고 있는 이메일 주소입니다.
problem-external_id_taken = 다른 고객이 쓰고 있는 외부 ID입니다.
problem-already_refunded = 이미 환불된 호출입니다.
problem-reference_conflict = 이 양식으로 이미 다른 금액을 지급했습니다. 다시 제출하세요.
problem-call_in_progress = 이 호출이 다시 실행되고 있습니다. 잠시 뒤에 확인하세요.
problem-conflict = 현재 상태에서는 할 수 없는 작업입니다. 페이지를 새로 고쳐 확인하세요.
problem-rate_limited = 요청이 너무 많습니다. 잠시 뒤에 다시 시도하세요.
problem-plan_not_configured = 이 서버에는 아직 요금제가 설정되어 있지 않습니다. 잠시 뒤에 다시 시도하세요.
problem-store_unavailable = 지금은 데이터베이스를 사용할 수 없습니다. 잠시 뒤에 다시 시도하세요.
problem-invalid_request-name = 이름을 한 줄로, 200자 이내로 입력하세요.
problem-invalid_request-email = ops@example.com 같은 이메일 주소를 입력하세요.
problem-invalid_request-invite_code = 앞자리 0을 포함해 정해진 자릿수의 숫자를 입력하세요.
problem-invalid_request-code = 앞자리 0을 포함해 정해진 자릿수의 숫자를 입력하세요.
problem-invalid_request-credits = 잔액 한도를 넘지 않는 1 이상의 정수를 입력하세요.
problem-invalid_request-cap = 0 이상의 정수를 입력하세요.
problem-invalid_request-expires_at = 오늘 이후의 날짜를 입력하세요.
problem-invalid_request-routes = 요금표에 있는 라우트 이름을 입력하세요.
problem-invalid_request-status = 404나 5xx처럼 입력하세요.
problem-invalid_request-from = 종료일보다 늦지 않은 날짜를 입력하세요.
problem-invalid_request-customer_id = 있는 고객의 ID를 입력하세요.
problem-invalid_request = 입력한 값이 올바르지 않습니다.
