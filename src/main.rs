mod config;
mod routing;

fn main() {}
