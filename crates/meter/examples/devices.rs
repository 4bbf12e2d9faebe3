//! Sells one handler for 3 credits a call, and prints a curl line to try.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use paystile_meter::{Meter, NewCustomer};

async fn read_device(Path(id): Path<u32>) -> String {
    format!("device {id} is online\n")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let meter = Meter::open("sqlite:paystile.db").await?;
    let customer = meter.create_customer(NewCustomer::new("Acme Devices")).await?;
    meter.grant(&customer, 100, None).await?;
    let key = meter.issue_key(&customer).await?;

    let app = Router::new()
        .route("/devices/{id}", get(read_device).layer(meter.price(3)))
        .layer(meter.final_status());

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("curl -i -H 'X-API-Key: {}' http://{}/devices/7", key.secret(), listener.local_addr()?);
    let stop = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    meter.close().await;
    Ok(())
}
