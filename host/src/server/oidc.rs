//! Signing in by OpenID Connect, with the authorization code flow and PKCE.
//!
//! The browser keeps one random value between the two steps. The state, the nonce and the PKCE
//! verifier are each derived from it, so any node can take the second step.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use jiff::Timestamp;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl,
    Nonce, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use proviso_policy::value::sha256;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tokens::{Role, Token};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) const CALLBACK: &str = "/console/oidc/callback";

pub(crate) struct Terms {
    pub issuer: String,
    pub client_id: String,
    /// None for a public client.
    pub secret: Option<String>,
    pub public_url: String,
    pub groups_claim: String,
    pub scopes: Vec<String>,
    pub mappings: Vec<Mapping>,
}

/// What the members of one group may do.
#[derive(Clone)]
pub(crate) struct Mapping {
    group: String,
    roles: Vec<Role>,
    /// None for all.
    agents: Option<Vec<String>>,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A group may be named as `cn=finance` is.
        let (group, rights) =
            text.rsplit_once('=').ok_or("expected GROUP=ROLES, or GROUP=ROLES@AGENTS")?;
        let (roles, agents) =
            rights.split_once('@').map_or((rights, None), |(roles, agents)| (roles, Some(agents)));
        let role = |name| {
            Role::from_str(name, false).ok().filter(|role| Role::OF_THE_CONSOLE.contains(role))
        };
        let roles = roles
            .split(',')
            .map(role)
            .collect::<Option<_>>()
            .ok_or("a group's roles are `approve`, `audit` and `operate`")?;
        Ok(Self {
            group: group.to_owned(),
            roles,
            agents: agents.map(|agents| agents.split(',').map(str::to_owned).collect()),
        })
    }
}

/// Someone whom the provider has vouched for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Person {
    issuer: String,
    pub name: String,
    groups: BTreeSet<String>,
}

pub(crate) struct Provider {
    terms: Terms,
    issuer: IssuerUrl,
    redirect: RedirectUrl,
    http: Http,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(BTreeMap<String, Value>);

impl AdditionalClaims for OtherClaims {}

impl Provider {
    pub fn new(terms: Terms) -> anyhow::Result<Self> {
        let issuer = IssuerUrl::new(terms.issuer.clone()).context("--oidc-issuer is not a URL")?;
        let is_local = matches!(issuer.url().host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        ensure!(
            issuer.url().scheme() == "https" || is_local,
            "--oidc-issuer has to be an https:// address"
        );
        let redirect =
            RedirectUrl::new(format!("{}{CALLBACK}", terms.public_url.trim_end_matches('/')))
                .context("--public-url is not a URL")?;
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .build()?;
        Ok(Self { terms, issuer, redirect, http: Http(http) })
    }

    pub(super) fn is_over_tls(&self) -> bool {
        self.redirect.url().scheme() == "https"
    }

    /// Where to send the browser that keeps `secret`.
    pub(super) async fn start(&self, secret: &str) -> anyhow::Result<String> {
        let (state, nonce, client) =
            (derived("state", secret), derived("nonce", secret), self.client().await?);
        let scopes = self
            .terms
            .scopes
            .iter()
            .map(String::as_str)
            .chain(["email"])
            .map(|scope| Scope::new(scope.to_owned()));
        let (url, ..) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(state),
                || Nonce::new(nonce),
            )
            .add_scopes(scopes)
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier(secret)))
            .url();
        Ok(url.into())
    }

    /// Whether `state` is of the sign-in that this browser started.
    pub(super) fn is_of(state: &str, secret: &str) -> bool {
        !secret.is_empty() && state == derived("state", secret)
    }

    pub(super) async fn finish(&self, secret: &str, code: String) -> anyhow::Result<Person> {
        type Claimed = IdToken<
            OtherClaims,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        >;
        let client = self.client().await?;
        let exchange =
            client.exchange_code(AuthorizationCode::new(code))?.set_pkce_verifier(verifier(secret));
        let tokens = exchange.request_async(&self.http).await?;
        let id_token: Claimed =
            tokens.id_token().context("it gave no ID token")?.to_string().parse()?;
        let claims =
            id_token.claims(&client.id_token_verifier(), &Nonce::new(derived("nonce", secret)))?;
        // Anyone may be able to claim an address that is not verified, and so to be two approvers.
        let email = claims.email().filter(|_| claims.email_verified() == Some(true));
        let groups = claims.additional_claims().0.get(&self.terms.groups_claim);
        let groups = groups.map_or(&[][..], |groups| {
            groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice)
        });
        Ok(Person {
            issuer: self.terms.issuer.clone(),
            name: email.map_or(claims.subject().as_str(), |email| email.as_str()).to_owned(),
            groups: groups.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        })
    }

    /// A token with what their groups give them for this agent, under this node's flags.
    pub(super) fn token(&self, person: &Person, agent: &str) -> Option<Token> {
        let applies = |mapping: &&Mapping| {
            person.groups.contains(&mapping.group)
                && mapping
                    .agents
                    .as_ref()
                    .is_none_or(|agents| agents.iter().any(|name| name == agent))
        };
        let roles = BTreeSet::from_iter(
            self.terms
                .mappings
                .iter()
                .filter(applies)
                .flat_map(|mapping| mapping.roles.iter().copied()),
        );
        (person.issuer == self.terms.issuer && !roles.is_empty()).then(|| Token {
            id: String::new(),
            name: person.name.clone(),
            roles,
            agents: [agent.to_owned()].into(),
            created: Timestamp::now(),
            groups: person.groups.clone(),
            expires: None,
        })
    }

    /// The provider is asked afresh each time, so it can change its keys, or be down when a node starts.
    async fn client(&self) -> anyhow::Result<Client> {
        let metadata =
            CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await?;
        let (id, secret) = (
            ClientId::new(self.terms.client_id.clone()),
            self.terms.secret.clone().map(ClientSecret::new),
        );
        Ok(CoreClient::from_provider_metadata(metadata, id, secret)
            .set_redirect_uri(self.redirect.clone()))
    }
}

fn derived(purpose: &str, secret: &str) -> String {
    sha256(format!("{purpose} {secret}"))
}

fn verifier(secret: &str) -> PkceCodeVerifier {
    PkceCodeVerifier::new(derived("verifier", secret))
}

struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = reqwest::Error;
    type Future =
        std::pin::Pin<Box<dyn Future<Output = reqwest::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.0.execute(request.try_into()?).await?;
            let mut response = HttpResponse::default();
            (*response.status_mut(), *response.headers_mut()) =
                (answer.status(), answer.headers().clone());
            *response.body_mut() = answer.bytes().await?.into();
            Ok(response)
        })
    }
}
