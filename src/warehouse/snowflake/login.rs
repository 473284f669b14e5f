//! The two logins of the SQL API: a programmatic access token, and a key pair.

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use reqwest::RequestBuilder;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::config::{Env, Secret, Server, read_text};
use crate::warehouse::endpoint::Signer;

/// Each request gets a new JWT, so its life need only allow for a clock that is off.
const JWT_SECONDS: i64 = 600;

/// Uses the key that the URL names, or else a token: the command's, the URL's password, or
/// SNOWFLAKE_TOKEN.
pub fn signer(server: &Server, env: &Env) -> Result<Signer> {
    if let Some(path) = server.option("private_key_file") {
        let key = UserKey::read(server, &path)?;
        return Ok(Box::new(move |request, _| {
            sign(request, "KEYPAIR_JWT", &key.token())
        }));
    }
    let what = "a programmatic access token, unless the URL has a private_key_file,";
    let own_token: Secret = match server.password() {
        none if none.is_empty() && server.password_command.is_none() => {
            env.require("SNOWFLAKE_TOKEN", what)?
        }
        token => token.into(),
    };
    Ok(Box::new(move |request, token| {
        let token = token.as_ref().unwrap_or(&own_token);
        sign(request, "PROGRAMMATIC_ACCESS_TOKEN", token.expose())
    }))
}

fn sign(request: RequestBuilder, kind: &str, token: &str) -> RequestBuilder {
    request
        .bearer_auth(token)
        .header("X-Snowflake-Authorization-Token-Type", kind)
}

/// A user's private key.
struct UserKey {
    key: RsaKeyPair,
    /// `ACCOUNT.USER`.
    subject: String,
    fingerprint: String,
}

impl UserKey {
    fn read(server: &Server, path: &str) -> Result<Self> {
        ensure!(
            !server.user().is_empty(),
            "a key pair needs its user in the URL"
        );
        let pem = read_text(path.as_ref())?;
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            _ => None,
        };
        let key = key.with_context(|| {
            format!(
                "{path} is no RSA private key in PEM without a passphrase; `openssl pkey -in FILE` \
                 removes one"
            )
        })?;
        let public = key
            .public_key()
            .as_der()
            .map_err(|_| anyhow!("{path} has no public half"))?;
        // What follows the first dot is a region or a domain.
        let account = server
            .url
            .host_str()
            .and_then(|host| host.split('.').next());
        Ok(Self {
            subject: format!("{}.{}", account.unwrap_or_default(), server.user()).to_uppercase(),
            fingerprint: BASE64_STANDARD.encode(Sha256::digest(public.as_ref())),
            key,
        })
    }

    fn token(&self) -> String {
        let now = Timestamp::now().as_second();
        let claims = json!({
            "iss": format!("{}.SHA256:{}", self.subject, self.fingerprint),
            "sub": self.subject,
            "iat": now,
            "exp": now + JWT_SECONDS,
        });
        jwt(&claims, &self.key)
    }
}

fn jwt(claims: &Value, key: &RsaKeyPair) -> String {
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let message = format!(
        "{}.{}",
        encode(&json!({ "alg": "RS256", "typ": "JWT" })),
        encode(claims)
    );
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        message.as_bytes(),
        &mut signature,
    )
    .expect("the signature has the key's length");
    format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}
