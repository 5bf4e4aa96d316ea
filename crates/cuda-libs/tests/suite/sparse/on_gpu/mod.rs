mod conversions;
mod products;
mod reference;
mod server;
mod solves;
