mod reference;
mod results;
mod server;
