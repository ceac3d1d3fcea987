//! Plain `http:` requests through a proxy.
//!
//! ureq asks a proxy for a tunnel even then, which Squid and apt-cacher-ng refuse for port 80 as
//! they come. They expect `GET http://origin/path`, so this agent sends the request to the proxy
//! as to a server, and adds the origin to its first line.

use ureq::config::Config;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Agent, Error};

/// An agent for one GET request, whose path is on `origin`.
pub(super) fn agent(config: Config, origin: String) -> Agent {
    let connector = DefaultConnector::new().chain(Origin(origin));
    Agent::with_parts(config, connector, DefaultResolver::default())
}

#[derive(Debug)]
struct Origin(String);

impl<T: Transport> Connector<T> for Origin {
    type Out = Forwarded<T>;

    fn connect(&self, _: &ConnectionDetails, inner: Option<T>) -> Result<Option<Self::Out>, Error> {
        Ok(inner.map(|inner| Forwarded { inner, unsent_origin: self.0.clone() }))
    }
}

#[derive(Debug)]
struct Forwarded<T> {
    inner: T,
    unsent_origin: String,
}

impl<T: Transport> Transport for Forwarded<T> {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let origin = std::mem::take(&mut self.unsent_origin);
        let output = self.inner.buffers().output();
        let (method, rest) = output[..amount].split_at(amount.min("GET ".len()));
        let request = [method, origin.as_bytes(), rest].concat();
        let room = output.get_mut(..request.len()).ok_or(Error::BadUri("too long".into()))?;
        room.copy_from_slice(&request);
        self.inner.transmit_output(request.len(), timeout)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
