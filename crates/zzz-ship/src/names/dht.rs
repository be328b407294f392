//! Records in the Mainline DHT, as TXT records in pkarr's packets.
//!
//! A key has one packet of 1,000 bytes, which holds two or three records. So a packet may name the key of a next one.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use futures_lite::future::block_on;
use pkarr::SignedPacket;
use pkarr::dht::{DhtClient, DhtConfig, ResolveError};
use pkarr::dns::rdata::RData;
use zzz_core::binding::Record;
use zzz_core::config::Dht;
use zzz_core::guid::Guid;

use super::directory::Unreachable;
use crate::key::Key;

const RECORD: &str = "_zzz";
const NEXT: &str = "_zzz-next";
const MAX_PAGES: usize = 64;
/// What is left for records, each of which takes a little more than its text.
const PAGE_BYTES: usize = 840;
const RECORD_OVERHEAD: usize = 16;
const TTL_SECONDS: u32 = 300;

fn join(network: &Dht) -> Result<DhtClient> {
    let mut config = DhtConfig::default();
    if let Dht::Private(nodes) = network {
        let addresses = nodes.iter().flat_map(|node| node.to_socket_addrs().into_iter().flatten());
        let nodes: Vec<SocketAddrV4> =
            addresses.filter_map(|it| if let SocketAddr::V4(it) = it { Some(it) } else { None }).collect();
        ensure!(!nodes.is_empty(), "none of its nodes has an IPv4 address");
        config.bind_address = nodes.iter().all(|node| node.ip().is_loopback()).then_some(Ipv4Addr::LOCALHOST);
        // With none, the library would turn to the public ones.
        config.bootstrap = Some(nodes);
    }
    Ok(DhtClient::build(config)?)
}

pub fn publish(network: &Dht, key: &Key, records: &[Record]) -> Result<()> {
    let mut pages: Vec<Vec<String>> = Vec::new();
    for text in records.iter().map(Record::to_string) {
        let fits = |page: &&mut Vec<String>| {
            page.iter().chain([&text]).map(|it| it.len() + RECORD_OVERHEAD).sum::<usize>() <= PAGE_BYTES
        };
        match pages.last_mut().filter(fits) {
            Some(page) => page.push(text),
            None => pages.push(vec![text]),
        }
    }
    ensure!(pages.len() <= MAX_PAGES, "this key's names are over the limit of {MAX_PAGES} packets");
    let client = join(network)?;
    // The last first, so that no page leads to one that is not there.
    for (number, page) in pages.iter().enumerate().rev() {
        let next = (number + 1 < pages.len()).then(|| key.for_page(number + 1).to_z32());
        let mut packet = SignedPacket::builder();
        for (name, text) in page.iter().map(|text| (RECORD, text)).chain(next.iter().map(|next| (NEXT, next))) {
            packet = packet.txt(name.try_into()?, text.as_str().try_into()?, TTL_SECONDS);
        }
        block_on(client.publish(&packet.sign(&key.for_page(number))?))?;
    }
    Ok(())
}

/// Its signature has yet to be checked.
pub fn record(network: &Dht, guid: &Guid) -> Result<Option<Record>> {
    let client = join(network).map_err(|why| Unreachable(format!("{why:#}")))?;
    let mut key = pkarr::PublicKey::try_from(&guid.owner.0).context("its key is not an Ed25519 key")?;
    for _ in 0..MAX_PAGES {
        let packet = match block_on(async { client.resolve(&key, None).await.complete().await.most_recent }) {
            Err(ResolveError::NotFound) => break,
            packet => packet.map_err(|why| Unreachable(why.to_string()))?,
        };
        let texts = |name| {
            packet.resource_records(name).filter_map(|it| {
                if let RData::TXT(text) = &it.rdata { String::try_from(text.clone()).ok() } else { None }
            })
        };
        if let Some(record) =
            texts(RECORD).flat_map(|text| Record::parse(text.as_bytes())).find(|it| it.binding.guid == *guid)
        {
            return Ok(Some(record));
        }
        let Some(next) = texts(NEXT).find_map(|text| text.parse().ok()) else { break };
        key = next;
    }
    Ok(None)
}
