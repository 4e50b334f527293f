//! Logins, key stores, config values, and Connect's data.

mod converters;
mod java;
mod logins;
mod settings;
mod stores;

use crate::Target;

pub const TARGET: Target = Target {
    name: "text",
    parsers: &[
        logins::CLIENT_TOKENS,
        logins::SERVER_TOKENS,
        logins::JAAS,
        logins::MAPPING_RULES,
        logins::PROXY_HEADERS,
        stores::PEM,
        stores::JKS,
        stores::SUBJECTS,
        settings::PROPERTIES,
        settings::VALUES,
        settings::NAMES,
        converters::JSON,
        converters::ENVELOPES,
        converters::HEADERS,
        java::DATES,
        java::PATTERNS,
        java::NUMBERS,
    ],
};
