//! Knows the tokens that their issuers mark with a prefix.

pub const TOKENS: &[&str] = &[
    r"sk-(?:ant|proj|svcacct|admin|or)-[A-Za-z0-9_-]{8,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{16,}",
    r"gh[pousr]_[A-Za-z0-9]{16,}|github_pat_[A-Za-z0-9_]{16,}",
    r"gl(?:pat|ptt|rt|dt|oas|cbt)-[A-Za-z0-9_.-]{16,}",
    r"glc_[A-Za-z0-9+/=_-]{16,}|glsa_[A-Za-z0-9_]{16,}",
    r"xox[abeoprs]-[A-Za-z0-9-]{10,}|xapp-[0-9]-[A-Za-z0-9-]{10,}",
    r"hooks\.slack\.com/[a-z]+/[A-Za-z0-9/_-]{16,}|discord(?:app)?\.com/api/webhooks/[A-Za-z0-9/_-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[A-Za-z0-9_-]{30,}|ya29\.[A-Za-z0-9_.-]{20,}|GOCSPX-[A-Za-z0-9_-]{20,}",
    r"npm_[A-Za-z0-9]{30,}|pypi-[A-Za-z0-9_-]{30,}|rubygems_[a-f0-9]{40,}|dckr_pat_[A-Za-z0-9_-]{20,}",
    r"(?-u:\b)(?:hf_|gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{30,}",
    r"SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}",
    r"do[opr]_v1_[a-f0-9]{40,}|shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}|dapi[a-f0-9]{32}",
    r"hv[sb]\.[A-Za-z0-9_-]{20,}|AGE-SECRET-KEY-1[A-Z0-9]{20,}|tskey-[A-Za-z0-9-]{20,}",
    r"lin_api_[A-Za-z0-9]{20,}|ntn_[A-Za-z0-9]{30,}|ATATT[A-Za-z0-9_=-]{30,}|sntry[su]_[A-Za-z0-9+/=_]{30,}",
    r"sbp_[a-f0-9]{40}|sb_secret_[A-Za-z0-9_-]{20,}|PMAK-[a-f0-9-]{40,}",
    r"hkt[iu]_[a-f0-9]{32,}",
    r"eyJ[A-Za-z0-9_-]{6,}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*",
];

/// A piece of each prefix.
pub const HINT: &str = concat!(
    r"sk-|k_live_|k_test_|whsec_|gh[pousr]_|github_pat_|gl[a-z]{2,3}-|glc_|glsa_|xox|xapp-",
    r"|slack\.com|/webhooks/|A[KS]IA|AIza|ya29\.|GOCSPX|npm_|pypi-|rubygems_|dckr_|hf_|gsk_|xai-",
    r"|pplx-|r8_|SG\.|_v1_|shp|dapi|hv[sb]\.|AGE-|tskey|lin_api|ntn_|ATATT|sntry|sbp_|sb_secret",
    r"|PMAK|hkt[iu]_|eyJ",
);
