#version 330
// Compiled once for each of PASS_SOLID, PASS_GROUND, PASS_GLOSSY, PASS_DROP and PASS_GLASS.
uniform sampler2DArray textures;
uniform sampler2D light_map;  // half the illumination of the floor, and of vertical faces
uniform sampler2D reflection;
uniform vec3 eye;
uniform vec3 gloss;  // reflectance at a grazing angle, inverse image size
uniform mat3 world_to_opening;  // maps a drop's opening to the square from -1 to 1

in vec3 world;
in vec4 coordinates;
in vec4 color;
in vec2 shading;
flat in vec2 surface;

out vec4 pixel;  // alpha marks lamps, or is the opacity of glass

void main() {
    vec2 light = 2.0 * texture(light_map, coordinates.zw).rg;
#if defined(PASS_GROUND) || defined(PASS_GLOSSY)
    // Isotropic filtering blurs a floor at a grazing angle far more than a lens does.
    vec3 albedo = texture(textures, vec3(coordinates.xy, surface.x), -1.6).rgb;
    pixel = vec4(albedo * light.r, 0.0);
#ifdef PASS_GLOSSY
    vec4 mirrored = texture(reflection, gl_FragCoord.xy * gloss.yz);
    float grazing = 1.0 - 0.8 * normalize(eye - world).z;
    float reflectance = surface.x < float(WALL) ? gloss.x * grazing * grazing * (0.7 + 0.5 * albedo.g) : 0.0;
    pixel.rgb = mix(pixel.rgb, mirrored.rgb + 5.0 * mirrored.a, reflectance);
#endif
#else
    bool is_skirting = world.z >= 0.0 && world.z < surface.y;
    vec3 albedo = texture(textures, vec3(coordinates.xy, is_skirting ? float(TRIM) : surface.x), -0.5).rgb;
    pixel = vec4((color.rgb + color.a * albedo) * shading.x * light.g + shading.y, 0.0);
    pixel = surface.x == float(LAMP) ? vec4(1.0) : pixel;
#endif
#ifdef PASS_GLASS
    pixel.a = 0.05 + 0.2 * albedo.r;
#endif
#ifdef PASS_DROP
    vec2 crossing = mix(eye.xy, world.xy, eye.z / (eye.z - world.z));
    if (any(greaterThan(abs((world_to_opening * vec3(crossing, 1.0)).xy), vec2(1.0)))) discard;
    pixel.rgb /= 1.0 - 0.6 * world.z;
#endif
}
