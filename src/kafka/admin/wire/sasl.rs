//! Logs in by PLAIN (RFC 4616), SCRAM (RFC 5802) or OAUTHBEARER (RFC 7628).

use std::num::NonZeroU32;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2, rand};
use base64_simd::STANDARD as BASE64;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::Connection;
use crate::{
    config::{Sasl, Secret},
    kafka::{client::BAD_ACCOUNT, oauth},
    model::{Error, Result},
};

/// Fewer would make the proof cheap to crack. Kafka stores no credentials outside this range.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=16_384;

pub(super) struct Login {
    mechanism: String,
    proof: Proof,
}

enum Proof {
    /// The only message.
    Shown(Secret),
    Scram {
        user: String,
        password: Secret,
        algorithms: (hmac::Algorithm, pbkdf2::Algorithm),
    },
}

fn refused(cause: impl Into<String>) -> Error {
    Error::needs_person(cause, BAD_ACCOUNT)
}

impl Login {
    /// It blocks while it gets a token.
    pub(super) fn new(sasl: &Sasl) -> Result<Self> {
        let (mechanism, user, password) = match sasl {
            Sasl::Password { mechanism, user, password } => (mechanism, user, password),
            Sasl::Oauth(client) => {
                let token = oauth::fetch_token(client)?.token;
                let proof =
                    Proof::Shown(Secret::new(format!("n,,\x01auth=Bearer {token}\x01\x01")));
                return Ok(Self { mechanism: "OAUTHBEARER".to_owned(), proof });
            }
        };
        let scram = |algorithms| Proof::Scram {
            user: user.clone(),
            password: password.clone(),
            algorithms,
        };
        let proof = match mechanism.as_str() {
            "SCRAM-SHA-256" => scram((hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256)),
            "SCRAM-SHA-512" => scram((hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512)),
            _ => Proof::Shown(Secret::new(format!("\0{user}\0{}", password.expose()))),
        };
        Ok(Self { mechanism: mechanism.clone(), proof })
    }

    pub(super) async fn perform(&self, connection: &mut Connection) -> Result<()> {
        let request = SaslHandshakeRequest::default().with_mechanism(self.mechanism.clone().into());
        if connection.ask(&request).await?.error_code != 0 {
            return Err(refused(format!("the broker does not offer SASL {}", self.mechanism)));
        }
        match &self.proof {
            // A token is refused by a challenge.
            Proof::Shown(message) => match say(connection, message.expose()).await?.as_str() {
                "" => Ok(()),
                _ => Err(refused("the broker refuses the token")),
            },
            Proof::Scram { user, password, algorithms } => {
                scram(connection, user, password, *algorithms).await
            }
        }
    }
}

async fn say(connection: &mut Connection, message: &str) -> Result<String> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into());
    let reply = connection.ask(&request).await?;
    if reply.error_code != 0 {
        // Its own words might repeat ours.
        return Err(refused("the broker refuses the account"));
    }
    Ok(String::from_utf8_lossy(&reply.auth_bytes).into_owned())
}

async fn scram(
    connection: &mut Connection,
    user: &str,
    password: &Secret,
    (signing, stretching): (hmac::Algorithm, pbkdf2::Algorithm),
) -> Result<()> {
    let impostor = || refused("the broker does not prove by SCRAM that it knows the account");
    let mut nonce = [0; 24];
    rand::fill(&mut nonce).map_err(Error::internal)?;
    let nonce = BASE64.encode_to_string(nonce);
    let opening = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
    let challenge = say(connection, &format!("n,,{opening}")).await?;
    let (nonces, salt, iterations) = read_challenge(&challenge, &nonce).ok_or_else(impostor)?;

    let hash = signing.digest_algorithm();
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(signing, key), text.as_bytes());
    let mut salted = vec![0; hash.output_len()];
    pbkdf2::derive(stretching, iterations, &salt, password.expose().as_bytes(), &mut salted);
    // "biws" is "n,," in base64: no channel binding.
    let answer = format!("c=biws,r={nonces}");
    let transcript = format!("{opening},{challenge},{answer}");
    let key = sign(&salted, "Client Key");
    let signature = sign(digest::digest(hash, key.as_ref()).as_ref(), &transcript);
    let proof = Vec::from_iter(key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b));
    let closing =
        say(connection, &format!("{answer},p={}", BASE64.encode_to_string(proof))).await?;

    let expected = BASE64.encode_to_string(sign(sign(&salted, "Server Key").as_ref(), &transcript));
    let given = attribute(&closing, "v=").unwrap_or_default();
    constant_time::verify_slices_are_equal(given.as_bytes(), expected.as_bytes())
        .map_err(|_| impostor())
}

/// Both ends' nonces, the salt and the number of iterations.
fn read_challenge<'a>(challenge: &'a str, nonce: &str) -> Option<(&'a str, Vec<u8>, NonZeroU32)> {
    let nonces = attribute(challenge, "r=").filter(|nonces| nonces.starts_with(nonce))?;
    let salt = BASE64.decode_to_vec(attribute(challenge, "s=")?).ok()?;
    let iterations: NonZeroU32 = attribute(challenge, "i=")?.parse().ok()?;
    ITERATIONS.contains(&iterations.get()).then_some((nonces, salt, iterations))
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|attribute| attribute.strip_prefix(prefix))
}
