//! Objects with true hashes, which no fuzzer could guess.
//!
//! A part whose kind is an object's is the body of one, and its numbers say which earlier ones it refers to.

use zzz_core::object::Hash;
use zzz_ship::object::{InMemory, Kind, Object};

use crate::Part;

/// Together these bound how large a file a few spans can stand for.
const MAX_OBJECTS: usize = 8;
const MAX_REFERENCES: usize = 4;
/// Only a file's last chunk may be shorter.
const FULL_CHUNK_BYTES: usize = 4 << 10;

pub struct Objects(pub Vec<Object>);

impl Objects {
    pub fn of(parts: &[Part<'_>]) -> Self {
        let mut objects = Vec::<Object>::new();
        for part in parts {
            let (kind, body) = match part.kind.parse() {
                _ if objects.len() == MAX_OBJECTS => break,
                Ok(kind) => (kind, part.body.to_vec()),
                _ if part.kind == "full-chunk" => (Kind::Chunk, [part.body, &[0; FULL_CHUNK_BYTES]].concat()),
                _ => continue,
            };
            let earlier = part.numbers.iter().filter_map(|&place| objects.get(place as usize));
            let references: Vec<_> = earlier.take(MAX_REFERENCES).map(Object::hash).collect();
            objects.extend(Object::new(kind, &references, &body));
        }
        Self(objects)
    }

    pub fn last(&self) -> Hash {
        self.0.last().map_or(Hash([0; 32]), Object::hash)
    }

    pub fn in_memory(&self) -> InMemory {
        self.0.iter().map(|object| (object.hash(), object.clone())).collect()
    }

    /// A frame of this MessagePack, in which `$3` stands for the hash of object 3, and `%3` for its bytes.
    pub fn frame(&self, mut message: &[u8]) -> Vec<u8> {
        let mut body = Vec::new();
        while let Some((&sign, rest)) = message.split_first() {
            let object = rest.first().and_then(|digit| self.0.get(usize::from(digit.wrapping_sub(b'0'))));
            let binary = |bytes: &[u8]| [&[0xc6], &(bytes.len() as u32).to_be_bytes()[..], bytes].concat();
            let (bytes, used) = match (sign, object) {
                (b'$', Some(object)) => (binary(&object.hash().0), 2),
                (b'%', Some(object)) => (binary(object.bytes()), 2),
                _ => (vec![sign], 1),
            };
            body.extend(bytes);
            message = &message[used..];
        }
        [&(body.len() as u32).to_be_bytes()[..], &body].concat()
    }
}
