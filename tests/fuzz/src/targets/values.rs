//! The short parsers of single values. Each must read back what it writes, or agree with the standard library.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use paystile_ledger::{
    CreditValue, Currency, Day, GrpcStatus, IdempotencyKey, InviteCode, Moment, Pointer, UnitCount,
    status_range,
};

use crate::cells::{self, DecimalMark};
use crate::model::page::TextCursor;
use crate::model::{Address, CustomerId, GrantId, LabelName, StoredResponse, UsageId};
use crate::signature::SigningKey;

pub fn check(data: &[u8]) {
    GrpcStatus::parse(data).as_http();
    if let Ok(key) = IdempotencyKey::parse(data) {
        let quoted = serde_json::to_vec(key.as_str()).unwrap();
        assert!(data == quoted || data == key.as_str().as_bytes());
    }
    if let Some(response) = StoredResponse::decode(data) {
        assert_eq!(StoredResponse::decode(&response.encode().unwrap()).unwrap().body, response.body);
    }
    let Ok(text) = str::from_utf8(data) else { return };
    reads_back::<Moment>(text);
    reads_back::<Day>(text);
    reads_back::<CustomerId>(text);
    reads_back::<GrantId>(text);
    reads_back::<UsageId>(text);
    assert!(text.parse::<LabelName>().is_err() || text.is_ascii());
    if let Ok(cursor) = text.parse::<TextCursor>() {
        assert_eq!(cursor.to_string(), text.to_ascii_lowercase());
    }
    if let Ok(pointer) = Pointer::parse(text) {
        assert_eq!(
            String::from_iter(pointer.keys().map(|key| Pointer::to_member(&key).as_str().to_owned())),
            text
        );
    }
    if let Ok(address) = Address::parse(text) {
        assert!(address.mailbox().bytes().all(|byte| byte.is_ascii_graphic()));
    }
    if let Ok(code) = InviteCode::parse(text, 6) {
        assert!(code.as_str().len() == 6 && code.as_str().parse::<u32>().is_ok());
    }
    assert!(status_range(text).into_iter().flatten().all(|status| (100..600).contains(&status)));
    assert!(SigningKey::new(b"secret").unwrap().verify_stripe(text, b"", 0).is_err());
    check_numbers(text);
}

fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

fn check_numbers(text: &str) {
    if let Some(count) = UnitCount::parse(text) {
        let nearly = text.parse::<f64>().unwrap().min(UnitCount::COUNTLESS.get() as f64);
        assert!((count.get() as f64 - nearly).abs() <= 1.0, "{count:?}");
    }
    let dollar: Currency = "USD".parse().unwrap();
    if let Ok(money) = dollar.parse(text) {
        assert_eq!(dollar.parse(&dollar.show(money.signed().into())[1..]), Ok(money));
    }
    if let Ok(value) = text.parse::<CreditValue>() {
        assert!(value.of(i64::from(i32::MAX) << 22, dollar) > 0 && value.show(1, dollar).starts_with('$'));
    }
    drop(cells::identifier(cells::text(text)));
    let cell = cells::text(text);
    if let Ok(credits) = cells::credits(cell, DecimalMark::of_column([text].iter())) {
        let digits = String::from_iter(cell.chars().filter(char::is_ascii_digit));
        assert!(digits.trim_start_matches('0').starts_with(credits.to_string().trim_start_matches('0')));
    }
}
